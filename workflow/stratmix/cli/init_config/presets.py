"""The classes and priors of a first config for trajectories or one-shot estimates."""

import math
from datetime import UTC, datetime

import numpy as np
import polars as pl

from stratmix.cli.init_config.draft import Draft
from stratmix.config.data import SECONDS_PER_UNIT

STOCK_FLOW = """\
# The classes of Kary et al. (2017). They assume responses that start near 90, at times 1, 2, ...
intercept: {mean: 90, sd: 10}
scale: 10
classes:
  up: {slope: {mean: 7, sd: 1}}
  down: {slope: {mean: -5, sd: 1}}
  flat: {slope: {mean: 0, sd: 0.1}}
  change: {before: up, jump: {mean: -100, sd: 10}, after: flat}
groups:
  other: [flat, change]"""

BASE_RATE = """\
# The classes of Hawkins et al. (2015), on a scale from {low:g} to {high:g}. Check that this is your scale.
bounds: [{low:g}, {high:g}]
classes:
  low: {{between: [{low:g}, {middle:g}]}}
  high: {{between: [{middle:g}, {high:g}]}}
noise: {{between: [0, {noise:g}]}}"""

PLAIN = """\
# These priors are scaled from this file's own responses and times: a rise is up to two SDs of the
# responses, from the first time to the last. Put in what your theory predicts before you report a test.
intercept: {{mean: {mean:g}, sd: {intercept_sd:g}}}  # the response at {origin}
scale: {scale:g}
classes:
  rising: {{slope: {{mean: {slope:g}, sd: {slope_sd:g}}}}}
  flat: {{slope: {{mean: 0, sd: {flat_sd:g}}}}}
  falling: {{slope: {{mean: -{slope:g}, sd: {slope_sd:g}}}}}"""


def add_estimate_classes(draft: Draft, responses: np.ndarray) -> None:
    """Add the base-rate preset, on the smallest usual scale that holds `responses`."""
    largest = np.abs(responses).max()
    high = 1 if largest <= 1 else 10 ** math.ceil(math.log10(largest))
    low = -high if responses.min() < 0 else 0
    draft.kind, draft.contrasts, draft.class_pair = "estimate", ["{share: low}"], ("low", "high")
    draft.model += BASE_RATE.format(low=low, high=high, middle=(low + high) / 2, noise=0.3 * (high - low)).splitlines()


def add_trajectory_classes(draft: Draft, observations: pl.DataFrame, preset: str | None, is_datetime: bool) -> None:
    """Add the stock-flow or plain preset, and `time_origin` if the times are far from 0.

    Args:
        draft: Changed in place.
        observations: `trajectory`, `time` and `response` of each response that is not missing.
        preset: `stock-flow`, or anything else for the plain preset.
        is_datetime: Whether the times are date-times, in days.
    """
    time = pl.col("time")
    trajectories = observations.group_by("trajectory").agg(
        first=time.min(), span=time.max() - time.min(), slope=(pl.cov(time, "response") / time.var()).abs()
    )
    firsts, spans = trajectories["first"].to_numpy(), trajectories["span"].to_numpy()
    span = float(np.quantile(spans[spans > 0], 0.75)) if spans.any() else 1.0
    start, origin = float(np.median(firsts)), None
    if start - firsts.min() > span / 2:
        start, origin = 0, "first"
    elif abs(start) > span:
        start, origin = 0, f"{firsts.min():.10g}"
        if is_datetime:
            origin = f"{datetime.fromtimestamp(firsts.min() * SECONDS_PER_UNIT['days'], UTC):%Y-%m-%dT%H:%M:%S}"
    if origin:
        draft.model.append(f"time_origin: {origin}  # the time at which the intercept applies")
    draft.kind = "trajectory"
    if preset == "stock-flow":
        draft.model += STOCK_FLOW.splitlines()
        draft.contrasts, draft.class_pair = ["{share: up, minus: down}", "{share: other}"], ("up", "down")
        return

    responses = observations["response"].to_numpy()
    scale = responses.std() or 1
    slope = 2 * scale / span
    # Where participants differ mostly in level, the SD of the responses overstates how much they change.
    if steep_slope := trajectories["slope"].drop_nans().quantile(0.75):
        slope = min(slope, 1.5 * steep_slope)
    values = {"scale": scale, "slope": slope, "slope_sd": slope / 2, "flat_sd": slope / 20}
    values["intercept_sd"] = scale + slope * abs(start + span / 2)
    rounded = {name: float(f"{value:.2g}") for name, value in values.items()}
    mean = float(f"{responses.mean():.4g}")
    draft.model += PLAIN.format(mean=mean, origin="`time_origin`" if origin else "time 0", **rounded).splitlines()
    draft.contrasts, draft.class_pair = ["{share: rising, minus: falling}"], ("rising", "falling")
