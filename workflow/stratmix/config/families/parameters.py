"""Participant-level parameters, and the formulas that use them."""

import re
from collections.abc import Collection, Iterable
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Discriminator, PositiveFloat, Tag, model_validator

from stratmix.config.base import Section
from stratmix.config.data import Name
from stratmix.config.expressions import KEYWORDS, parse_expression
from stratmix.errors import StratmixError

MAX_CLASS_PARAMETERS = 10
"""Beyond this, the integral over a participant's parameters needs too many nodes."""
CHOSEN = "chosen"
RANDOM = "random"
PREVIOUS = "previous"
LAPSE_RATE = "lapse_rate"
NOISE = "noise"


def _validate_symbol(name: str) -> str:
    if not re.fullmatch(r"[^\W\d]\w*", name):
        raise ValueError("a name starts with a letter, and has only letters, digits and `_`")
    if name.lower() in (*KEYWORDS, CHOSEN):
        raise ValueError(f"'{name}' has its own meaning in a formula. Choose another name")
    return name


Symbol = Annotated[str, AfterValidator(_validate_symbol)]
OptionFormula = Annotated[
    Annotated[Name, Tag("formula")] | Annotated[dict[str, Name], Tag("options")],
    Discriminator(lambda given: "options" if isinstance(given, dict) else "formula"),
]
"""One expression for all options, or option -> its expression."""


class ParameterPrior(Section):
    """A parameter that differs between participants, and is normal in the population on the link scale."""

    median: float
    """The prior median of the population's median, on the parameter's own scale."""
    sd: PositiveFloat
    """The prior SD of the population's center, on the link scale. Effects and the spread get half of it."""
    link: Literal["identity", "log", "logit"] = "identity"
    """`log` keeps the parameter positive, and `logit` between 0 and 1."""
    test: bool = False
    """Also test whether the population's median equals `median`."""

    @model_validator(mode="after")
    def _validate_median(self) -> Self:
        if self.link != "identity" and (self.median <= 0 or (self.link == "logit" and self.median >= 1)):
            allowed = "above 0" if self.link == "log" else "between 0 and 1"
            raise ValueError(f"`link: {self.link}` needs a `median` {allowed}, but found {self.median:g}")
        return self


class State(Section):
    """A quantity that changes from trial to trial, with one value for each option."""

    initial: OptionFormula = "0"
    """Its value at the start of each block."""
    update: OptionFormula
    """Its value after a trial, from the old values. `chosen` is 1 for the chosen option, and 0 for the others."""


def list_texts(*formulas: str | dict[str, str] | None) -> list[str]:
    """Return the expressions of `formulas`."""
    return [text for each in formulas if each for text in (each.values() if isinstance(each, dict) else [each])]


def list_names(texts: Iterable[str]) -> list[str]:
    """Return the distinct names in the expressions `texts`. Raise a ValueError for one that is invalid."""
    try:
        return list(dict.fromkeys(name for text in texts for name in parse_expression(text).names))
    except StratmixError as error:
        raise ValueError(str(error)) from None


def is_symbol(name: str, symbols: Collection[str]) -> bool:
    """Return whether `name` is one of `symbols`, or one option's value of it, as `q.left` is."""
    return name.partition(".")[0] in symbols
