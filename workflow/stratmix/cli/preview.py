"""What `stratmix check` shows."""

from collections import defaultdict

from rich.console import Console

from stratmix.analysis.bayes_factors.hypotheses import list_hypotheses
from stratmix.analysis.bayes_factors.parameter_tests import list_parameter_tests
from stratmix.analysis.plot_data.parameters import has_only_parameters
from stratmix.config.loader import LoadedConfig
from stratmix.formatting import format_count
from stratmix.model.mixture import MixtureModel
from stratmix.pipeline.stages import validate_config
from stratmix.reporting.tables import build_cleaning_table

MAX_LISTED_IDS = 5


def print_preview(config: LoadedConfig) -> None:
    """Validate a config and its data, and print what each model would analyse."""
    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)  # Users' text stays text.
    for analysis in validate_config(config):
        for stages in analysis.models.values() if analysis.has_data else ():
            console.print(f"{stages.directory}: {_describe_model(stages.model)}", style="bold")
            for line in _describe_data(stages.model) if stages.name == "main" else stages.spec.notes:
                console.print(f"  {line}")
        if planning := analysis.main.spec.planning:
            sizes = ", ".join(map(str, planning.sizes))
            text = f"{analysis.name}: `plan` simulates {planning.studies} studies at each size: {sizes}"
            console.print(text, style="bold")
    console.print("The config and the data are valid.")


def _describe_model(model: MixtureModel) -> str:
    noun = "simulated participant" if model.dataset.simulated else "participant"
    regression = model.spec.class_regression
    tests = format_count(len(regression.terms if regression else list_hypotheses(model)), "test")
    if has_only_parameters(model):
        tests = f"{format_count(len(list_parameter_tests(model)), 'test')} of parameters"
    elif count := len(list_parameter_tests(model)):
        tests += f" of shares and {count:,} of parameters"
    participants = format_count(model.dataset.participants.height, noun)
    return f"{participants}; classes {', '.join(model.all_classes)}; {tests}"


def _describe_data(model: MixtureModel) -> list[str]:
    dataset = model.dataset
    sizes = zip(dataset.conditions, dataset.condition_sizes, strict=True)
    lines = [f"Conditions: {'; '.join(f'{name} ({size})' for name, size in sizes)}."]
    lines += [*model.prose.describe_design(), build_cleaning_table(model).note]
    ids_by_reason = defaultdict(list)
    for participant, reason in dataset.excluded:
        ids_by_reason[reason].append(participant)
    for reason, ids in ids_by_reason.items():
        listed = ids if len(ids) <= MAX_LISTED_IDS else [*ids[:MAX_LISTED_IDS], "…"]
        lines.append(f"Left out, {reason}: {len(ids)} ({', '.join(listed)}).")
    return lines
