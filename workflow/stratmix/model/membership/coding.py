"""The design columns of a formula's terms. As in R, a term also spans its lower-order terms that are absent."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from stratmix.config.membership import Term
from stratmix.errors import StratmixError


@dataclass(frozen=True)
class ColumnBlock:
    """The products of the columns of some variables."""

    variables: Term
    indicators: Term = ()
    """The factors with one column for each level. Other factors have contrasts."""


def build_helmert_contrasts(level_count: int) -> np.ndarray:
    """Return (levels, levels - 1) orthonormal Helmert contrasts over sqrt(2), which are ±0.5 for two levels."""
    level, contrast = np.ogrid[:level_count, 1:level_count]
    return ((level == contrast) * contrast - (level < contrast)) / np.sqrt(2 * contrast * (contrast + 1))


def label_helmert_contrasts(name: str, levels: list[str]) -> list[str]:
    return [f"{name} ({level} vs {' and '.join(levels[:i])})" for i, level in enumerate(levels) if i]


def assign_subterms(terms: list[Term], factors: Collection[str]) -> dict[Term, list[Term]]:
    """Return each term -> the terms that it spans: those that it gives by dropping factors, unless they are listed.

    Raises a StratmixError where the model would depend on a covariate's origin, or on the order of the terms.
    """
    listed = set(map(frozenset, terms))
    owners: dict[frozenset[str], Term] = {}
    subterms: dict[Term, list[Term]] = {term: [] for term in terms}
    for term in sorted(terms, key=len):
        for covariate in (name for name in term if name not in factors):
            rest = tuple(name for name in term if name != covariate)
            if rest and frozenset(rest) not in listed:
                raise StratmixError(
                    f"membership.formula has '{':'.join(term)}' without '{':'.join(rest)}', so the model would depend "
                    f"on where '{covariate}' is 0. Add '{':'.join(rest)}', or use * in place of :."
                )
        own_factors = [name for name in term if name in factors]
        for dropped in (each for size in range(len(own_factors), -1, -1) for each in combinations(own_factors, size)):
            subterm = tuple(name for name in term if name not in dropped)
            if not subterm:
                continue
            owner = owners.setdefault(frozenset(subterm), term)
            if owner == term:
                subterms[term].append(subterm)
            elif not set(owner) < set(term):
                raise StratmixError(
                    f"membership.formula: '{':'.join(owner)}' and '{':'.join(term)}' both include the effect of "
                    f"'{':'.join(subterm)}', so their tests would depend on their order. Add '{':'.join(subterm)}'."
                )
    return subterms


def list_column_blocks(term: Term, subterms: list[Term]) -> list[ColumnBlock]:
    """Return blocks of linearly independent columns that span the `subterms` of `term`."""
    indicators = tuple(name for name in term if not all(name in subterm for subterm in subterms))
    if len(subterms) == 2 ** len(indicators):
        return [ColumnBlock(term, indicators)]
    # Indicators would also span the intercept or an earlier term. R then reports a coefficient as NA.
    return [ColumnBlock(subterm) for subterm in subterms]
