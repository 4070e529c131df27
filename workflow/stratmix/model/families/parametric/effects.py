"""The design of effects on participant-level parameters: whatever may change the class may change those too."""

from dataclasses import dataclass

import numpy as np

from stratmix.config.analysis import AnalysisSpec
from stratmix.data.dataset import Dataset
from stratmix.model.membership.coding import build_helmert_contrasts, label_helmert_contrasts
from stratmix.model.membership.regression import RegressionMembership


@dataclass(frozen=True)
class EffectDesign:
    matrix: np.ndarray
    """(units, columns), without an intercept."""
    condition_rows: np.ndarray
    """(conditions, columns): each condition's row, with any other variable at its mean."""
    column_names: list[str]
    term_columns: dict[str, list[int]]
    """Each term's name -> the indices of its columns."""


def build_effect_design(spec: AnalysisSpec, dataset: Dataset, reference: Dataset) -> EffectDesign:
    """Return the design of the membership formula, or else of the conditions, the levels and their interaction."""
    if spec.membership:
        regression = RegressionMembership(spec, dataset, reference)
        rows = np.array([proportion @ design for design, proportion in regression.list_condition_designs()])
        return EffectDesign(regression.design, rows, regression.column_names, regression.term_columns)
    arm_name, level_name = (reference.column_names.get(role, role) for role in ("condition", "level"))
    arm, level = np.divmod(np.arange(len(dataset.conditions)), dataset.level_count)
    arm_columns = _code_factor(arm_name, dataset.arms, arm)
    level_columns = _code_factor(level_name, dataset.levels, level)
    products = {f"{a}:{b}": x * y for a, x in arm_columns.items() for b, y in level_columns.items()}
    terms = {arm_name: arm_columns, level_name: level_columns, f"{arm_name}:{level_name}": products}
    columns = arm_columns | level_columns | products
    rows, names = np.reshape(list(columns.values()), (len(columns), len(arm))).T, list(columns)
    term_columns = {term: list(map(names.index, own)) for term, own in terms.items() if own}
    return EffectDesign(rows[dataset.unit_condition], rows, names, term_columns)


def _code_factor(name: str, labels: list[str], indices: np.ndarray) -> dict[str, np.ndarray]:
    """Return each contrast's name -> its value at the `indices` into `labels`. A factor without labels has none."""
    contrasts = build_helmert_contrasts(max(len(labels), 1))[indices]
    return dict(zip(label_helmert_contrasts(name, labels), contrasts.T, strict=True))
