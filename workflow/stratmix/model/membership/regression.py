"""Multinomial logistic regression of class membership on factors and covariates."""

from functools import cached_property
from itertools import chain, combinations, product
from math import prod
from typing import Any

import numpy as np
import polars as pl

from stratmix.config.membership import Regression, Term
from stratmix.errors import StratmixError
from stratmix.formatting import format_list
from stratmix.model.families.trials import index_distinct_rows
from stratmix.model.membership.averaging import average_shares, estimate_shares
from stratmix.model.membership.base import MembershipModel, sample_categorical
from stratmix.model.membership.coding import (
    ColumnBlock,
    assign_subterms,
    build_helmert_contrasts,
    label_helmert_contrasts,
    list_column_blocks,
)
from stratmix.model.parameters import Dirichlet, Normal, Parameter, Values

MAX_DESIGN_COLUMNS = 64
GRID_SIZE = 21

type Variables = dict[str, np.ndarray]
"""Formula column -> level indices of a factor, or values of a covariate."""


class RegressionMembership(MembershipModel):
    """P(class k | x) is proportional to base_share[k] * exp(x @ beta[:, k]). No class is a reference."""

    @property
    def settings(self) -> Regression:
        assert self.spec.membership
        return self.spec.membership

    @cached_property
    def factor_levels(self) -> dict[str, list[str]]:
        """Each formula column that is a factor -> its levels."""
        columns = (self.reference.get_variable(name).alias(name) for name in self.settings.columns)
        return {each.name: each.dtype.categories.to_list() for each in columns if isinstance(each.dtype, pl.Enum)}

    @cached_property
    def variables(self) -> Variables:
        return {name: self.dataset.get_variable(name).to_physical().to_numpy() for name in self.settings.columns}

    @cached_property
    def _term_blocks(self) -> dict[Term, list[ColumnBlock]]:
        terms = self.settings.terms
        if self.settings.contrasts_only:
            return {term: [ColumnBlock(term)] for term in terms}
        # A term with n factors spans at least 2^n - 1 columns, whose enumeration must stay cheap.
        _check_column_count(max(2 ** len(self.factor_levels.keys() & term) - 1 for term in terms))
        subterms = assign_subterms(terms, self.factor_levels)
        return {term: list_column_blocks(term, subterms[term]) for term in terms}

    def _encode_variable(self, name: str, values: np.ndarray, has_indicators: bool) -> np.ndarray:
        """Return a covariate standardised, or a factor's indicators or orthonormal Helmert contrasts over sqrt(2)."""
        if has_indicators:
            return np.eye(len(self.factor_levels[name]))[values]
        if name not in self.factor_levels:
            sample = self.reference.get_variable(name).to_numpy()
            return ((values - sample.mean()) / sample.std(ddof=1))[:, None]
        return build_helmert_contrasts(len(self.factor_levels[name]))[values]

    def build_design(self, variables: Variables) -> np.ndarray:
        """Return the (rows, columns) design matrix, without an intercept."""
        columns = []
        for block in chain.from_iterable(self._term_blocks.values()):
            encoded = (self._encode_variable(x, variables[x], x in block.indicators).T for x in block.variables)
            columns += [np.prod(parts, axis=0) for parts in product(*encoded)]
        return np.column_stack(columns)

    @cached_property
    def design(self) -> np.ndarray:
        return self.build_design(self.variables)

    def _label_columns(self, name: str, block: ColumnBlock) -> list[str]:
        if not (levels := self.factor_levels.get(name)):
            return [name]
        if name in block.indicators:
            return [f"{name} ({level})" for level in levels]
        return label_helmert_contrasts(name, levels)

    @cached_property
    def _column_names_by_term(self) -> dict[str, list[str]]:
        return {
            ":".join(term): [
                ":".join(labels)
                for block in blocks
                for labels in product(*(self._label_columns(name, block) for name in block.variables))
            ]
            for term, blocks in self._term_blocks.items()
        }

    @property
    def column_names(self) -> list[str]:
        return [name for names in self._column_names_by_term.values() for name in names]

    @property
    def term_columns(self) -> dict[str, list[int]]:
        """Each term's name -> the indices of its design columns."""
        indices = iter(range(len(self.column_names)))
        return {term: [next(indices) for _ in names] for term, names in self._column_names_by_term.items()}

    @property
    def parameters(self) -> list[Parameter]:
        classes = {"class": self.classes}
        return [
            Parameter("share", None, self.share_dims),
            Parameter("base_share", Dirichlet(self.spec.concentration), classes),
            Parameter("beta", Normal(0, self.settings.scale / np.sqrt(2)), {"column": self.column_names} | classes),
        ]

    def _build_distinct_rows(self, fixed: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        """Return the distinct design rows with the variables in `fixed` set for everyone, and their proportions."""
        free = [name for name in self.variables if name not in fixed]
        first, row = index_distinct_rows(np.zeros(len(self.design)), *(self.variables[name] for name in free))
        variables = {name: self.variables[name][first] for name in free}
        design = self.build_design(variables | {name: np.full(len(first), value) for name, value in fixed.items()})
        return design, np.bincount(row) / len(row)

    def list_condition_designs(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return each condition's distinct design rows and their proportions, with the sample's other variables."""
        arm = self.reference.participants["arm"].to_numpy()
        conditions = np.unique(arm)
        factors = {name: self.reference.get_variable(name).to_physical().to_numpy() for name in self.factor_levels}
        # A factor belongs to the conditions if each of them has only one of its levels.
        factors = {name: x for name, x in factors.items() if all(np.ptp(x[arm == g]) == 0 for g in conditions)}
        return [
            self._build_distinct_rows({name: x[(arm == g).argmax()] for name, x in factors.items()})
            for g in range(len(self.dataset.arms))
        ]

    def derive_values(self, values: Values) -> Values:
        """Return each condition's shares, averaged over the whole sample's other variables."""
        shares = [average_shares(values, *each) for each in self.list_condition_designs()]
        return {"share": np.stack(shares, axis=-2)}

    def predict_shares(self, values: Values, variable: str) -> tuple[list[Any], np.ndarray]:
        """Return a factor's levels or a covariate's grid, and (..., grid, classes) shares averaged over the sample."""
        if levels := self.factor_levels.get(variable):
            grid, labels = list(range(len(levels))), levels
        else:
            sample = self.variables[variable]
            grid = labels = np.linspace(sample.min(), sample.max(), GRID_SIZE).tolist()
        shares = [estimate_shares(values, *self._build_distinct_rows({variable: point})) for point in grid]
        return labels, np.stack(shares, axis=-2)

    def build_stan_data(self, index: dict[str, np.ndarray]) -> dict[str, Any]:
        design, row = np.unique(self.design, axis=0, return_inverse=True)
        return {
            "n_design_rows": len(design),
            "n_design_columns": design.shape[1],
            "design": design,
            "membership_row": row + 1,
            "beta_index": index["beta"].ravel(order="F"),
        }

    def get_participant_signatures(self) -> np.ndarray:
        return np.column_stack([self.dataset.participants["arm"].to_numpy(), self.design])

    def sample_classes(self, values: Values, rng: np.random.Generator) -> np.ndarray:
        weight = np.exp(self.design @ values["beta"]) * values["base_share"]
        return sample_categorical(weight / weight.sum(axis=1, keepdims=True), rng)

    @property
    def nested_terms(self) -> list[str]:
        """The names of the terms that also span lower-order terms, and so are not pure interactions."""
        return [":".join(term) for term, blocks in self._term_blocks.items() if blocks != [ColumnBlock(term)]]

    def describe_methods(self) -> str:
        text = (
            f"Class membership followed a multinomial logistic regression on {self.settings.formula}, with "
            "standardised covariates and orthonormal contrasts (±0.5 for two levels). Each pairwise log odds had a "
            f"Normal(0, {self.settings.scale:g}) prior, and the shares at the centre of the design a symmetric "
            f"Dirichlet({self.spec.concentration:g}) prior."
        )
        if nested := self.nested_terms:
            text += f" As in R, {format_list(nested)} also included the lower-order terms that the formula omits."
        return text

    def validate_data(self) -> None:
        for name, values in self.variables.items():
            if np.ptp(values) == 0:
                raise StratmixError(f"membership.formula: '{name}' is the same for everyone. Remove it.")
        sizes = dict.fromkeys(self.variables, 1) | {
            name: len(levels) - 1 for name, levels in self.factor_levels.items()
        }
        blocks = chain.from_iterable(self._term_blocks.values())
        _check_column_count(sum(prod(sizes[x] + (x in each.indicators) for x in each.variables) for each in blocks))
        for term in self.settings.terms:
            self._check_cells([name for name in term if name in self.factor_levels])
        self._check_collinearity()

    def _check_cells(self, factors: list[str]) -> None:
        observed = set(zip(*(self.variables[name].tolist() for name in factors), strict=True))
        for cell in product(*(range(len(self.factor_levels[name])) for name in factors)):
            if cell and cell not in observed:
                levels = (f"{name} = {self.factor_levels[name][i]}" for name, i in zip(factors, cell, strict=True))
                raise StratmixError(
                    f"membership.formula: the design has an empty cell: no participant has {' and '.join(levels)}. "
                    "Use + in place of * or :, or merge levels."
                )

    def _check_collinearity(self) -> None:
        centred, terms = self.design - self.design.mean(axis=0), self.term_columns

        def is_deficient(names: tuple[str, ...]) -> bool:
            columns = centred[:, [column for name in names for column in terms[name]]]
            return bool(np.linalg.matrix_rank(columns, rtol=1e-7) < columns.shape[1])

        if is_deficient(tuple(terms)):
            subsets = (names for size in (1, 2, 3) for names in combinations(terms, size))
            culprits = next(filter(is_deficient, subsets), tuple(terms))
            raise StratmixError(
                f"membership.formula: the terms {', '.join(map(repr, culprits))} are collinear, so their effects "
                "cannot be told apart. Remove one."
            )


def _check_column_count(column_count: int) -> None:
    if column_count > MAX_DESIGN_COLUMNS:
        raise StratmixError(
            f"membership.formula needs at least {column_count} design columns, and the limit is {MAX_DESIGN_COLUMNS}. "
            "Remove interactions, merge levels, or check that each covariate holds only numbers."
        )
