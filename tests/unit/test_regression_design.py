"""The design matrix of a membership formula, and the shares that are averaged over it, on simulated covariates."""

from itertools import product

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from support.trials import EVIDENCE, build_trial_model

from stratmix import StratmixError
from stratmix.config.membership import parse_formula

COVARIATES = [f"x{index}" for index in range(8)]
CLASSES = {
    name: {"log_evidence": f"{factor} * evidence"} for factor, name in enumerate(("first", "second", "third"), 1)
}


def simulate_frame(size):
    rng = np.random.default_rng(0)
    factors = {"group": list("XY"), "a": list("pqr"), "b": list("st"), "c": list("uv")}
    columns = {name: rng.choice(levels, size) for name, levels in factors.items()}
    return pl.DataFrame(
        {"id": range(size)} | columns | {x: rng.normal(40, 10, size) for x in [*COVARIATES, "evidence"]}
    )


FRAME = simulate_frame(300)


def build_membership(formula, frame=FRAME, **settings):
    membership = build_trial_model(
        EVIDENCE, frame, classes=CLASSES, membership={"formula": formula} | settings
    ).membership
    membership.validate_data()
    return membership


def assert_span_of_indicators(formula, design):
    """R's model is the span of the intercept and, for each term, every product of indicators and raw covariates."""
    columns = [np.ones(len(FRAME))]
    for term in parse_formula(formula):
        encoded = [(FRAME[[x]] if x in COVARIATES else FRAME[x].to_dummies()).to_numpy().T for x in term]
        columns += [np.prod(parts, axis=0, dtype=float) for parts in product(*encoded)]
    expected, actual = np.column_stack(columns), np.column_stack([columns[0], design])
    ranks = [np.linalg.matrix_rank(each) for each in (expected, actual, np.hstack([expected, actual]))]
    assert ranks == [actual.shape[1]] * 3


@pytest.mark.parametrize(
    ("formula", "column_counts"),
    [
        ("a + a:x0", [2, 3]),
        ("a * x0", [2, 1, 2]),
        ("a:b", [5]),
        ("a + a:b", [2, 3]),
        ("a:b:c", [11]),
        ("a + a:b:c", [2, 9]),
        ("a * b + a:b:c", [2, 1, 2, 6]),
        ("a:b + a:b:x0", [5, 6]),
        ("b + b:x0 + b:x1 + b:x0:x1", [1, 2, 2, 2]),
    ],
)
def test_term_spans_its_absent_lower_order_terms(formula, column_counts):
    membership = build_membership(formula)
    assert list(map(len, membership.term_columns.values())) == column_counts
    assert_span_of_indicators(formula, membership.design)


@given(st.lists(st.sets(st.sampled_from(["a", "b", "c", "x0"]), min_size=1, max_size=3), min_size=1, max_size=4))
def test_any_formula_is_refused_or_has_the_model_of_r_in_any_order(terms):
    formula, reversed_formula = (" + ".join(":".join(sorted(term)) for term in each) for each in (terms, terms[::-1]))
    try:
        membership = build_membership(formula)
    except StratmixError:
        with pytest.raises(StratmixError, match="would depend on"):
            build_membership(reversed_formula)
        return
    assert_span_of_indicators(formula, membership.design)
    other = build_membership(reversed_formula)
    for term, columns in membership.term_columns.items():
        np.testing.assert_allclose(other.design[:, other.term_columns[term]], membership.design[:, columns])


def test_each_group_has_its_own_slope():
    membership, x = build_membership("group + group:x0"), FRAME["x0"].to_numpy()
    expected = (x - x.mean()) / x.std(ddof=1) * (FRAME["group"] == "X").to_numpy()
    np.testing.assert_allclose(membership.design[:, membership.column_names.index("group (X):x0")], expected)
    assert "As in R, group:x0 also included" in membership.describe_methods()
    assert "As in R" not in build_membership("group * x0").describe_methods()


@pytest.mark.parametrize(
    ("formula", "absent_term"),
    [
        ("a:x0", "a"),
        ("x0 + a:x0", "a"),
        ("x0:x1", "x1"),
        ("x0 + x0:x1", "x1"),
        ("a:b + a:c", "a"),
        ("a + b + a:x0 + b:x0", "x0"),
    ],
)
def test_formula_that_depends_on_an_origin_or_on_its_order_is_refused(formula, absent_term):
    with pytest.raises(StratmixError, match=f"Add '{absent_term}'"):
        build_membership(formula)


def test_interaction_of_many_factors_is_refused_without_enumerating_it():
    names = [f"f{index}" for index in range(40)]
    with pytest.raises(StratmixError, match="the limit is 64"):
        build_membership(":".join(names), FRAME.with_columns(**dict.fromkeys(names, pl.col("b"))))


def simulate_values(membership, draw_count, posterior_sd):
    rng, shape = np.random.default_rng(1), (len(membership.column_names), 3)
    beta = rng.normal(0, 0.7, shape) + rng.normal(0, posterior_sd, (draw_count, *shape))
    return {"base_share": rng.dirichlet(np.array([1, 3, 6]) / posterior_sd**2, draw_count), "beta": beta}


def compute_exact_shares(values, design):
    return softmax(design @ values["beta"] + np.log(values["base_share"])[:, None], axis=-1).mean(axis=1)


@pytest.mark.parametrize("posterior_sd", [0.02, 1, 3])
def test_shares_are_exact_with_eight_covariates_and_an_outlier(posterior_sd):
    frame = simulate_frame(5000)
    frame[0, "x0"] = 1e6
    membership = build_membership(" + ".join(["group", *COVARIATES]), frame)
    values = {name: draws[[*range(30), 3, 3]] for name, draws in simulate_values(membership, 30, posterior_sd).items()}
    share = membership.derive_values(values)["share"]
    for condition, contrast in enumerate([-0.5, 0.5]):
        design = np.column_stack([np.full(5000, contrast), membership.design[:, 1:]])
        np.testing.assert_allclose(share[:, condition], compute_exact_shares(values, design), atol=1e-6)


def test_error_of_a_share_curve_is_a_small_part_of_its_posterior_sd():
    membership = build_membership(" + ".join(["group", *COVARIATES]), simulate_frame(5000))
    values = simulate_values(membership, 50, 0.02)
    exact = compute_exact_shares(values, np.column_stack([np.full(5000, -0.5), membership.design[:, 1:]]))
    error = membership.predict_shares(values, "group")[1][:, 0] - exact
    assert np.all(np.sqrt(np.mean(error**2, axis=0)) < 0.2 * exact.std(axis=0))
