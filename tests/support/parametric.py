"""Small simulated data and models with participant-level parameters."""

import numpy as np
import polars as pl

from support.trials import TRIAL_DATA, build_trial_frame, build_trial_model

RATE = {"link": "logit", "median": 0.3, "sd": 1}
POSITIVE = {"link": "log", "median": 2, "sd": 0.5}
REAL = {"median": 0, "sd": 1}
Q_LEARNING = {
    "parameters": {"alpha": RATE, "beta": POSITIVE},
    "state": {"q": {"initial": 0.5, "update": "q + chosen * alpha * (reward - q)"}},
    "utility": "beta * q",
}
WIN_STAY = {
    "parameters": {"beta": POSITIVE},
    "state": {"last": {"update": "chosen * (2 * reward - 1)"}},
    "utility": "beta * last",
}
LINEAR = {"parameters": {"beta": POSITIVE}, "utility": {"A": "beta * x", "B": "y"}}
THRESHOLD = {"parameters": {"theta": REAL}, "predict": "if(x > theta, 'A', 'B')"}
PAYOFFS = {"reward": {"A": "random < 0.7", "B": "random < 0.3"}}
CHOICE = {"kind": "choice", "robust": False, "data": TRIAL_DATA | {"block": "block"}, "options": ["A", "B"]}
JUDGMENT = {
    "kind": "judgment",
    "robust": False,
    "data": TRIAL_DATA,
    "bounds": [0, 100],
    "resolution": 1,
    "classes": {
        "weighted": {"parameters": {"w": RATE}, "predict": "w * first + (1 - w) * second"},
        "first": {"predict": "first"},
    },
}


def simulate_bandit_frame(trial_counts=(9, 12, 1, 7), options="AB"):
    """Return random choices and rewards, with the stimuli `x` and `y`. Blocks start at different trials."""
    rng, frame = np.random.default_rng(0), build_trial_frame(trial_counts)
    return frame.with_columns(
        block=pl.Series(1 + (trial > 3 + index) for index, count in enumerate(trial_counts) for trial in range(count)),
        x=rng.normal(size=len(frame)).round(2),
        y=rng.normal(size=len(frame)).round(2),
        reward=rng.integers(2, size=len(frame)),
        response=rng.choice(list(options), len(frame)),
    )


def build_choice_model(classes, frame=None, **changes):
    """Return the validated model of `classes`, by default for `simulate_bandit_frame`."""
    model = build_trial_model(CHOICE, simulate_bandit_frame() if frame is None else frame, classes=classes, **changes)
    model.validate_data()
    return model


def sample_linked(model, class_index, draw_count=3):
    """Return (units, draws, parameters) link-scale values around the prior medians."""
    population = model.family.population
    own = population.class_parameters[class_index]
    size = (model.family.unit_count, draw_count, len(own))
    return np.random.default_rng(1).normal(population.prior_mean[own], population.prior_sd[own], size)


def set_cell(frame, column, index, value):
    return frame.with_columns(pl.Series(column, [*frame[column][:index], value, *frame[column][index + 1 :]]))
