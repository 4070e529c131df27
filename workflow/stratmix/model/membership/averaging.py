"""A regression's class probabilities, averaged over the rows of a design."""

import numpy as np

from stratmix.model.parameters import Values

CHUNK_SIZE = 200_000
"""Draws times classes times rows: an array that stays in the processor's cache."""
MAX_CHUNK_ROWS = 4096
SAMPLED_ROW_COUNT = 500


def average_shares(values: Values, design: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return (..., classes) shares over every row of `design`, whose `weight` sums to 1.

    Single precision halves the time, and leaves an error of about 1e-6.
    """
    class_count = values["base_share"].shape[-1]
    log_base_share = np.log(np.maximum(values["base_share"], 1e-300)).reshape(-1, 1, class_count)
    beta = values["beta"].reshape(len(log_base_share), -1, class_count)
    # Resampling repeats draws.
    draws, draw_index = np.unique(np.concatenate([log_base_share, beta], axis=1), axis=0, return_inverse=True)
    coefficients = draws.swapaxes(1, 2).astype(np.float32, order="C")
    columns = np.vstack([np.ones(len(design)), design.T]).astype(np.float32, order="C")
    weight, shares = weight.astype(np.float32), np.zeros((len(draws), class_count))
    row_count = min(len(design), MAX_CHUNK_ROWS)
    draw_count = max(CHUNK_SIZE // (class_count * row_count), 1)
    for rows in (slice(start, start + row_count) for start in range(0, len(design), row_count)):
        for chunk in (slice(start, start + draw_count) for start in range(0, len(draws), draw_count)):
            odds = (coefficients[chunk].reshape(-1, len(columns)) @ columns[:, rows]).reshape(
                len(shares[chunk]), class_count, -1
            )
            odds -= odds.max(axis=1, keepdims=True)
            np.exp(odds, out=odds)
            shares[chunk] += np.matvec(odds, weight[rows] / odds.sum(axis=1))
    return (shares / shares.sum(axis=1, keepdims=True))[draw_index].reshape(values["base_share"].shape)


def estimate_shares(values: Values, design: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return `average_shares` for a figure, from a sample of the rows if there are many. `values` has (draws, ...).

    The sample's error at the posterior mean is subtracted, so what remains is a small fraction of the posterior SD.
    """
    if len(design) <= SAMPLED_ROW_COUNT:
        return average_shares(values, design, weight)
    rows = np.random.default_rng(0).choice(len(design), SAMPLED_ROW_COUNT, p=weight)
    sample = design[rows], np.full(SAMPLED_ROW_COUNT, 1 / SAMPLED_ROW_COUNT)
    mean = {name: values[name].mean(axis=0) for name in ("base_share", "beta")}
    error = average_shares(mean, *sample) - average_shares(mean, design, weight)
    return (average_shares(values, *sample) - error).clip(0, 1)
