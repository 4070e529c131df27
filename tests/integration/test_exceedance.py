"""Protected exceedance probabilities, against marginal likelihoods that are computed without the fit."""

import numpy as np
import polars as pl
import pytest
from scipy import integrate, stats
from scipy.special import expit, gammaln, logsumexp
from support.analyses import ESTIMATE, analyse_model, build_model, build_spec, fit_converged

from stratmix.analysis.estimates import tabulate_shares
from stratmix.analysis.exceedance import Exceedance
from stratmix.data.cleaning import load_dataset
from stratmix.model.mixture import MixtureModel
from stratmix.reporting.prose.results import _describe_most_frequent
from stratmix.reporting.tables.estimates import build_shares_table

CERTAIN = 1e-12
"""The likelihood of each other class, relative to a participant's own."""


def build_evidence_model(counts, other_likelihood=CERTAIN, data=None, **changes):
    """`counts` maps each arm, or each level of `within`, to the number whose responses favour each class."""
    names = [f"c{index}" for index in range(len(next(iter(counts.values()))))]
    rows = [
        {"id": f"{'' if data else arm}{index}", "arm": arm}
        | {name: 0.0 if name == own else np.log(other_likelihood) for name in names}
        for arm, own_counts in counts.items()
        for index, own in enumerate(np.repeat(names, own_counts))
    ]
    base = {"kind": "evidence", "classes": {name: {"log_evidence": name} for name in names}}
    spec = build_spec(base, data={"participant": "id"} | (data or {"condition": "arm"}), **changes)
    return MixtureModel(spec, load_dataset(spec.data, spec.data_layout, pl.DataFrame(rows)))


def estimate_risks(model, names=None):
    exceedance = Exceedance(model, fit_converged(model))
    conditions = range(len(model.dataset.conditions))
    return [exceedance.estimate_omnibus_risk(index, names or model.classes) for index in conditions]


def compute_exact_risk(counts, concentration):
    """Return the probability of equal shares, for certain classes and a Dirichlet prior."""
    null = stats.multinomial.pmf(counts, sum(counts), np.full(len(counts), 1 / len(counts)))
    alternative = stats.dirichlet_multinomial.pmf(counts, np.broadcast_to(concentration, len(counts)), sum(counts))
    return null / (null + alternative)


def compute_uncertain_risk(counts, other_likelihood):
    """Expand the likelihood, a product of (other + (1 - other) * share), as a polynomial in the uniform shares."""
    log_terms = np.zeros(1)
    for count in counts:
        power = np.arange(count + 1)
        own = stats.binom.logpmf(power, count, 1 - other_likelihood) + gammaln(power + 1)
        table = np.full((count + 1, len(log_terms) + count), -np.inf)
        for index in power:
            table[index, index : index + len(log_terms)] = log_terms + own[index]
        log_terms = logsumexp(table, axis=0)
    alternative = logsumexp(log_terms + gammaln(len(counts)) - gammaln(len(counts) + np.arange(len(log_terms))))
    return expit(sum(counts) * np.log(other_likelihood + (1 - other_likelihood) / len(counts)) - alternative)


def test_the_table_has_the_exact_protected_probability():
    model = build_evidence_model({"A": [20, 10]}, concentration=2)
    risk, probability = compute_exact_risk([20, 10], 2), stats.beta.sf(0.5, 22, 12)
    expected = np.array([probability, 1 - probability]) * (1 - risk) + risk / 2
    result = analyse_model(model)
    assert result.tables["shares"]["p_largest_protected"].to_list() == pytest.approx(expected, abs=0.01)
    assert float(build_shares_table(result.tables["shares"], result).shown[0]["PXP"]) == pytest.approx(
        expected[0], abs=0.01
    )


def test_groups_and_pairs_have_their_own_dirichlet_prior():
    model = build_evidence_model({"A": [9, 6, 12], "B": [2, 9, 3]}, groups={"both": ["c0", "c1"]})
    expected = [compute_exact_risk(counts, [2, 1]) for counts in ([15, 12], [11, 3])]
    assert estimate_risks(model, ["both", "c2"]) == pytest.approx(expected)
    expected = [compute_exact_risk(counts, 1) for counts in ([9, 12], [2, 3])]
    assert estimate_risks(model, ["c0", "c2"]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("counts", "other_likelihood", "tolerance"),
    [([22, 10, 8], 0.2, 0.02), ([95, 60, 55, 48, 42, 38, 32, 30], 0.15, 0.1)],
)
def test_uncertain_classes_match_the_polynomial_expansion(counts, other_likelihood, tolerance):
    expected = compute_uncertain_risk(counts, other_likelihood)
    assert estimate_risks(build_evidence_model({"A": counts}, other_likelihood)) == pytest.approx(
        [expected], abs=tolerance
    )


def test_contaminants_are_not_counted():
    responses = np.r_[np.resize([19, 20, 21], 20), np.resize([79, 80, 81], 10), 1, 40, 45, 60, 99]
    model = build_model(ESTIMATE, responses, robust=False, contaminant=True)
    fit = fit_converged(model)
    assert Exceedance(model, fit).estimate_omnibus_risk(0, model.classes) == pytest.approx(
        compute_exact_risk([20, 10], 1), abs=0.02
    )
    assert tabulate_shares(model, fit)["p_largest_protected"].is_null().to_list() == [False, False, True]


def test_an_order_constraint_matches_quadrature():
    def compute_joint(other, baseline):
        return stats.binom.pmf(7, 20, baseline) * stats.binom.pmf(14, 20, other) / (1 - baseline)

    evidence = integrate.dblquad(compute_joint, 0, 1, lambda baseline: baseline, 1)[0]
    baseline_density = integrate.quad(compute_joint, 0.5, 1, (0.5,))[0] / evidence
    other_density = integrate.quad(lambda baseline: compute_joint(0.5, baseline), 0, 0.5)[0] / evidence
    odds = np.array([baseline_density, other_density / np.log(2)])
    model = build_evidence_model({"A": [7, 13], "B": [14, 6]}, baseline={"condition": "A", "share": "c0"})
    assert estimate_risks(model) == pytest.approx(odds / (1 + odds), abs=0.03)


def test_a_regression_matches_quadrature():
    """The log odds are a logistic intercept, plus or minus half of a Normal(0, scale) effect."""
    model = build_evidence_model({"A": [20, 10], "B": [13, 17]}, membership={"formula": "arm"})
    grid = np.linspace(-12, 12, 601)
    first, second = np.meshgrid(grid, grid, indexing="ij")
    prior = stats.logistic.pdf((first + second) / 2) * stats.norm.pdf(first - second, 0, model.spec.membership.scale)
    posterior = prior * stats.binom.pmf(20, 30, expit(first)) * stats.binom.pmf(13, 30, expit(second))
    odds = np.array(
        [posterior.sum(axis)[300] / posterior.sum() * prior.sum() / prior.sum(axis)[300] for axis in (1, 0)]
    )
    assert estimate_risks(model) == pytest.approx(odds / (1 + odds), abs=0.03)


def test_levels_match_the_margins_of_the_joint_dirichlet():
    counts = {"first": [19, 10, 7], "second": [14, 13, 9]}
    model = build_evidence_model(counts, data={"within": "arm"})
    assert estimate_risks(model) == pytest.approx([compute_exact_risk(each, 3) for each in counts.values()], abs=0.04)


def test_equal_shares_are_rarely_called_different():
    """With certain classes, a claim depends only on the count, so its rate is a binomial probability."""
    size = 30
    model = build_evidence_model({f"n{count}": [count, size - count] for count in range(15, 27)})
    exceedance = Exceedance(model, fit_converged(model))
    counts = np.array([int(name[1:]) for name in model.dataset.conditions])
    is_claimed = np.array([exceedance.find_largest(index, model.classes) is not None for index in range(len(counts))])
    is_unprotected = stats.beta.sf(0.5, counts + 1, size - counts + 1) >= 0.9
    rates = [2 * stats.binom.sf(counts[each].min() - 1, size, 0.5) for each in (is_unprotected, is_claimed)]
    assert rates == pytest.approx([0.2005, 0.0161], abs=1e-4)


def test_the_text_names_a_class_or_group_only_if_it_is_clearly_the_largest():
    counts = {"clear": [20, 20, 8, 8], "equal": [10, 10, 10, 12], "tie": [30, 30, 42, 2], "third": [2, 2, 40, 5]}
    model = build_evidence_model(counts, groups={"both": ["c0", "c1"]}, figures={"panels": ["both", "c2", "c3"]})
    result = analyse_model(model)
    tie = model.dataset.conditions.index("tie")
    assert Exceedance(model, result.fit).compute_protected_probabilities(tie, model.spec.panels)[0] > 0.95
    assert _describe_most_frequent(result, "is") == [
        "The largest share is that of “both” in “clear” (70%); and of “c2” in “third” (78%), "
        "with a protected exceedance probability of at least .99.",
        "No class is clearly the most frequent in “equal” and “tie”.",
    ]
