"""The text that describes a choice model."""

from stratmix.config.families.choice import ChoiceClass
from stratmix.model.families.base import ResponseProse
from stratmix.model.families.choice.family import ChoiceFamily
from stratmix.model.families.trials import describe_classes, describe_differences


class ChoiceProse(ResponseProse[ChoiceFamily]):
    """The classes, the error model and its prior; and the trials that separate the strategies."""

    def describe_methods(self) -> str:
        design = self.family.design
        classes = describe_classes(design.spec, describe_choice_class)
        first = f"Choices among {len(design.options)} options were independent given the class: {classes}"
        return " ".join([first, *self.describe_errors(bool(design.predicting_classes))])

    def describe_errors(self, has_predictions: bool) -> list[str]:
        """Return the sentences about choices that follow no prediction."""
        spec, (low, high), sentences = self.family.spec, self.family.design.error_range, []
        if has_predictions:
            sentences.append(
                "A participant departed from a prediction with an error rate that was split evenly over the other "
                f"options. Each {spec.error.by} had a separate error rate, with a uniform prior from {low:.3g} to "
                f"{high:.3g}{', which was integrated out' if spec.error.by == 'participant' else ''}."
            )
        if spec.no_prediction:
            sentences.append("Where a strategy made no prediction, all options were equally likely.")
        if spec.has_contaminant:
            sentences.append("Contaminants chose all options equally often.")
        return sentences

    def describe_design(self) -> list[str]:
        design = self.family.design
        predictions = {name: design.predictions[k] for k, name in design.predicting_classes.items()}
        return [f"Options: {', '.join(design.options)}.", *describe_differences(design.dataset, predictions, 0)]


def describe_choice_class(definition: ChoiceClass) -> str:
    if definition.guess:
        return "chose all options with equal probability"
    if definition.saturated_by:
        return f"had uniformly distributed choice probabilities for each participant and {definition.saturated_by}"
    if definition.error_increases_with:
        return f"predicted {definition.predict}, with error rates that increased with {definition.error_increases_with}"
    return f"predicted {definition.predict}"
