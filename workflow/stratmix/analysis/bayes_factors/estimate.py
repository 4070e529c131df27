"""An estimated Bayes factor."""

from dataclasses import dataclass, field

import numpy as np

LOG_10 = np.log(10)
MIN_EFFECTIVE_DRAWS = 300
"""With fewer, an average can miss the draws that matter, and its standard error will not show that."""
MIN_REWEIGHTED_DRAWS = 100
CONCENTRATIONS = (0.6, 0.8, 1, 1.5, 2, 3, 5)


def get_error_limit(log10: float) -> float:
    """Return the standard error to aim at for a log10 Bayes factor."""
    return 0.015 if abs(log10) < 3 else 0.035


@dataclass(frozen=True)
class BayesFactor:
    log10: float
    """log10 BF10."""
    error: float
    """The Monte Carlo standard error of `log10`."""
    is_bound: bool = False
    """`log10` is only a lower bound."""
    extra_fits: int = 0
    sensitivity: dict[float, float] = field(default_factory=dict)
    """Another concentration, or scale of a regression -> log10 BF10."""
