"""Where chains start. A mixture can have minor modes, which a chain that falls in does not leave."""

from typing import Any

import numpy as np

from stratmix.kinds.base import Draws, Model, columns

Start = dict[str, Any]
"""Stan's name of a parameter -> its value."""


def dispersed(model: Model, rng: np.random.Generator) -> Start:
    return model.start(rng) | {"free": rng.dirichlet(np.full(model.shape[1], 4), model.shape[0])}


def at_a_draw(model: Model, draws: Draws, chain: int, rng: np.random.Generator) -> Start:
    """With the population's parameters, but not the shares, of one of this chain's draws."""
    start, draw = dispersed(model, rng), rng.integers(draws["lp__"].shape[1])
    for name in {column.split(".")[0] for parameter in model.population for column in parameter.columns}:
        shape = np.shape(start[name])
        start[name] = np.reshape([draws[column][chain, draw] for column in columns(name, *shape)], shape)
    return start
