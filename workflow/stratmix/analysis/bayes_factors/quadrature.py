"""Densities of shares and of their differences, on a grid and in log space."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaln, log_expit

INNER_NODES = {0: np.arange(-25, 26) * 0.2, 1: np.arange(-11, 12) * 0.3, 5: np.arange(-6, 7) * 0.4}
"""The smallest Dirichlet weight -> nodes for an error of 1e-4. Larger weights give a more normal integrand."""
CHUNK_SIZE = 2_000_000


@dataclass(frozen=True)
class Grid:
    """Evenly spaced nodes u, mapped to x in (0, 1) or to the two signs of x."""

    log_x: np.ndarray
    log_rest: np.ndarray
    """log(1 - x)"""
    log_weight: np.ndarray
    negative: np.ndarray

    def __getitem__(self, nodes: slice) -> Grid:
        return Grid(self.log_x[nodes], self.log_rest[nodes], self.log_weight[nodes], self.negative[nodes])


def build_grid(size: float, signed: bool = False, refinement: int = 1) -> Grid:
    """Return nodes that resolve the share of `size` participants anywhere, even with singularities at the ends."""
    length, step = 4 * np.sqrt(size + 4), 0.4 / refinement
    u = np.arange(-5.5, length + 5.5, step)
    both = np.stack([u, length - u])
    # Linear in the middle, where x is like a squared sine, and double exponential at each end.
    w = both - np.exp(-both)
    ramp = np.logaddexp(0, w)
    logit = 2 * (np.log(ramp[0]) - np.log(ramp[1]))
    slope = 2 * (np.exp(log_expit(w)) * (1 + np.exp(-both)) / ramp).sum(axis=0)
    log_x, log_rest = log_expit(logit), log_expit(-logit)
    parts = [log_x, log_rest, log_x + log_rest + np.log(slope * step)]
    if signed:
        parts = [np.concatenate([part[::-1], part]) for part in parts]
    return Grid(parts[0], parts[1], parts[2], np.arange(len(parts[0])) < len(u) * signed)


def log_sum_exp(terms: np.ndarray, axis: int = -1) -> np.ndarray:
    top = terms.max(axis=axis, keepdims=True)
    return np.log(np.exp(terms - top).sum(axis=axis)) + top.squeeze(axis)


def compute_log_density(weights: np.ndarray, nodes: Grid) -> np.ndarray:
    """Return (rows, nodes): the log density of p1 in Beta(a, b), or of p1 - p2 in Dirichlet(a, b, c)."""
    distinct, row = np.unique(weights, axis=0, return_inverse=True)
    if weights.shape[1] == 2:
        a, b = distinct.T[:, :, None]
        return ((a - 1) * nodes.log_x + (b - 1) * nodes.log_rest - betaln(a, b))[row.ravel()]
    pieces = np.array_split(
        distinct, min(len(distinct), 1 + len(distinct) * len(nodes.log_x) * len(INNER_NODES[0]) // CHUNK_SIZE)
    )
    return np.concatenate([_compute_difference_log_density(piece, nodes) for piece in pieces])[row.ravel()]


def _compute_difference_log_density(weights: np.ndarray, nodes: Grid) -> np.ndarray:
    """With d = |p1 - p2|, the smaller share is y (1 - d) / 2. Integrate over logit(y), around its mode."""
    first, second, c = weights.T[:, :, None]
    a, b = np.where(nodes.negative, second, first), np.where(nodes.negative, first, second)
    d, e = np.exp(nodes.log_x), np.exp(nodes.log_rest) / 2
    square, linear = e * (a + b + c - 1), e * (a + b - 1) - d * (b + c)
    root = np.sqrt(linear**2 + 4 * square * b * d) + np.abs(linear)
    with np.errstate(divide="ignore", over="ignore"):
        mode = np.where(linear > 0, root / (2 * square), 2 * b * d / root)
    curvature = b * (1 - mode) ** 2 + c * mode**2 + (a - 1) * (e * mode * (1 - mode) / (d + e * mode)) ** 2
    width = np.maximum(curvature, 0.25) ** -0.5
    u = INNER_NODES[max(limit for limit in INNER_NODES if limit <= weights.min())]
    logit = (np.log(mode) - np.log1p(-mode))[..., None] + width[..., None] * np.sinh(u)
    log_y = log_expit(logit)
    terms = (b + c)[..., None] * log_y - c[..., None] * logit + np.log(np.cosh(u) * (u[1] - u[0]))
    terms += (a - 1)[..., None] * np.log(d[:, None] + e[:, None] * np.exp(log_y))
    constant = (b + c - 1) * nodes.log_rest - b * np.log(2) - betaln(a, b) - betaln(a + b, c)
    return log_sum_exp(terms) + np.log(width) + constant


def compute_log_survival(density: np.ndarray, nodes: Grid) -> np.ndarray:
    """Return the log probability above each node. The log mass is interpolated linearly, as suits a far tail."""
    mass = density + nodes.log_weight
    drop = np.maximum(np.abs(np.diff(mass)), 1e-9)
    between = np.maximum(mass[:, 1:], mass[:, :-1]) + np.log(-np.expm1(-drop) / drop)
    above = np.logaddexp.accumulate(np.column_stack([between, between[:, -1] - 50])[:, ::-1], axis=1)[:, ::-1]
    return above - above[:, :1]


def find_support(*terms: np.ndarray) -> slice:
    """Return the range of nodes outside which every row of every term is negligible."""
    stacked = np.concatenate(terms)
    found = np.flatnonzero((stacked > stacked.max(axis=1, keepdims=True) - 30).any(axis=0))
    return slice(max(found[0] - 1, 0), found[-1] + 2)


def find_extreme_rows(counts: np.ndarray) -> np.ndarray:
    """Return the indices of the rows with the smallest and largest value of each column."""
    return np.unique([counts.argmin(axis=0), counts.argmax(axis=0)])
