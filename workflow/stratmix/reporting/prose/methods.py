"""The methods paragraph."""

from stratmix._version import __version__
from stratmix.analysis.exceedance import MIN_LARGEST_PROBABILITY
from stratmix.analysis.plot_data.parameters import get_population, has_only_parameters
from stratmix.analysis.result import AnalysisResult
from stratmix.formatting import format_count, format_list
from stratmix.inference.integration import MAX_SHIFT
from stratmix.inference.result import Fit
from stratmix.model.mixture import CONTAMINANT_PRIOR_BETA, MixtureModel


def describe_methods(result: AnalysisResult) -> str:
    """Return the paragraph on the sample, the model, its priors, the sampler and the Bayes factors."""
    model = result.model
    sentences = [
        _describe_sample(model),
        model.prose.describe_methods(),
        *(
            f"The group “{name}” pooled {format_list(f'“{member}”' for member in members)}."
            for name, members in model.spec.groups.items()
        ),
    ]
    if has_shares := not has_only_parameters(model):
        sentences.append(model.membership.describe_methods())
    if model.spec.has_contaminant:
        shares = ", and class shares were among the other participants" if has_shares else ""
        sentences.append(
            f"The contaminant rate had a Beta(1, {CONTAMINANT_PRIOR_BETA}) prior in each condition{shares}."
        )
    sentences += [_describe_sampler(result.fit), *_describe_integration(result), *_describe_bayes_factors(result)]
    sentences += _describe_parameter_tests(result)
    if model.family.has_fitted_replicates:
        sentences.append(
            "Posterior predictive checks were one step ahead: each trial was simulated from the participant’s own "
            "posterior and the observed trials before it."
        )
    if len(model.classes) > 1 and len(model.dataset.conditions) > 1:
        sentences.append(
            "A share was called the largest if its protected exceedance probability (Rigoux et al., 2014) was at least "
            f"{MIN_LARGEST_PROBABILITY:g}, both among all classes and against its nearest rival."
        )
    if "outcomes" in result.tables:
        sentences.append(
            f"The class means of {format_list(model.spec.outcomes)} were estimated after the classification, which "
            "they did not influence, with a correction for classification error."
        )
    return " ".join(sentences)


def _describe_sample(model: MixtureModel) -> str:
    dataset = model.dataset
    sample = format_count(len(dataset.participants), "simulated participant" if dataset.simulated else "participant")
    if dataset.excluded:
        sample += f" (after leaving out {len(dataset.excluded):,})"
    kind, others = "latent mixture", "strategies’ classes"
    if has_only_parameters(model):
        kind, others = "hierarchical", "strategy"
    text = f"We analysed the data of {sample} with a Bayesian {kind} model, using stratmix {__version__} and Stan."
    if model.spec.has_contaminant:
        text += f" Besides the {others}, a contaminant class described responses that follow no strategy."
    return text


def _describe_sampler(fit: Fit) -> str:
    sampling, rows = fit.sampling, [row for row in fit.parameter_summary if row["r_hat"] is not None]
    search = (
        f"We searched for the posterior’s modes by optimisation from {sampling['searches']} independent sets of "
        f"starting values, which found {format_count(sampling['modes'], 'mode')} with appreciable mass."
    )
    if sampling["method"] == "importance":
        return (
            f"{search} We then sampled the posterior by adaptive importance sampling, with {sampling['proposals']:,} "
            f"proposals (effective sample size = {sampling['efficiency'] * sampling['proposals']:,.0f}, Pareto k = "
            f"{sampling['pareto_k']:z.2f}), which were resampled to {fit.draw_count:,} draws."
        )
    start = "As importance sampling was unreliable, we" if sampling["used_fallback"] else "We"
    return (
        f"{search} {start} ran the No-U-Turn sampler for {sampling['chains']} chains of {sampling['draws']:,} draws "
        f"after {sampling['warmup']:,} of warm-up (largest R-hat = {max(row['r_hat'] for row in rows):.3f}, smallest "
        f"bulk ESS = {min(row['ess_bulk'] for row in rows):,.0f}, "
        f"{format_count(sampling['divergences'], 'divergence')})."
    )


def _describe_integration(result: AnalysisResult) -> list[str]:
    if not get_population(result.model):
        return []
    sampling = result.fit.sampling
    return [
        f"The integrals over the participants’ parameters used {sampling['nodes']:,} nodes in all. Their error, the "
        "posterior SD of the error in the log density as measured with a second set of nodes, was "
        f"{sampling['integration_error']:.2g}. Its largest effect on a posterior mean was estimated at "
        f"{sampling['integration_shift']:.2g} posterior SDs (the limit was {MAX_SHIFT:g})."
    ]


def _describe_parameter_tests(result: AnalysisResult) -> list[str]:
    if "parameter_effects" not in result.tables:
        return []
    sentences = [
        "The Bayes factor of each test of a parameter was the ratio of the marginal likelihoods of the full model and "
        "of the model in which only the tested coefficients were fixed at their prior means."
    ]
    if result.model.dataset.levels:
        sentences.append(
            "These Bayes factors and the effects’ intervals were corrected for the dependence between a participant’s "
            "levels, with a cluster-robust design effect."
        )
    return sentences


def _describe_bayes_factors(result: AnalysisResult) -> list[str]:
    if "effects" in result.tables:
        return [
            "Each term’s Bayes factor was the ratio of the marginal likelihoods of the full model and of the model "
            "that lacked only that term."
        ]
    tests = result.tables["bayes_factors"].drop_nulls("log10_bf10")
    is_omnibus = tests["alternative"] == "omnibus"
    sentences = _describe_contrast_tests(result, tests.filter(~is_omnibus)["extra_fits"].to_list())
    if is_omnibus.any():
        spec = result.model.spec
        prior = "a uniform prior" if spec.baseline else f"a symmetric Dirichlet({spec.concentration:g}) prior"
        sentences.append(
            "The omnibus Bayes factor compared this model with one in which all conditions had the same shares, with "
            f"{prior}."
        )
    return sentences


def _describe_contrast_tests(result: AnalysisResult, extra_fits: list[int]) -> list[str]:
    ratio_count = sum(map(bool, extra_fits))
    ratios = "ratios of marginal likelihoods, with the null model under the prior conditioned on the null hypothesis"
    if not extra_fits:
        return []
    if ratio_count == len(extra_fits) or not result.fit.class_counts.size:
        sentences = [f"The contrasts’ Bayes factors were {ratios}."]
    else:
        sentences = [
            "The contrasts’ Bayes factors were Savage–Dickey ratios, exact given the class counts and averaged over "
            "those."
        ]
        if ratio_count:
            sentences.append(
                f"Where that average was unreliable ({format_count(ratio_count, 'test')}), they were {ratios}."
            )
    if baseline := result.model.spec.baseline:
        sentences.append(
            f"They were computed on each condition’s gain over {baseline.condition}, as a fraction of the largest "
            "possible gain."
        )
    return sentences
