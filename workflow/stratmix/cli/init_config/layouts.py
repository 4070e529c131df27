"""Recognise a file's layout, and write its keys and classes."""

import numpy as np
import polars as pl

from stratmix.cli.init_config import columns as names
from stratmix.cli.init_config import presets, roles, strategies
from stratmix.cli.init_config.columns import Column, count_combinations, is_determined_by
from stratmix.cli.init_config.draft import Draft, format_comment, format_list, format_sequence, quote_text
from stratmix.cli.init_config.roles import Ranking, Series
from stratmix.config.base import UNSET
from stratmix.data import limits
from stratmix.data.numbers import find_missing_codes
from stratmix.errors import StratmixError

TRAJECTORY_PRESETS = ("stock-flow", "plain")
MAX_DECLARED_TEXTS = 5


def describe_unit_rows(draft: Draft, columns: list[Column], preset: str | None, source: str) -> None:
    """Describe a file with one row for each participant, or for each participant and level."""
    if not preset and (evidence := strategies.find_evidence_columns(columns)):
        strategies.add_evidence_classes(draft, evidence)
        return
    responses = _require_responses(roles.rank_responses(columns), source)
    series = roles.rank_series(columns if preset != "base-rate" else [])
    if not series.best and preset in TRAJECTORY_PRESETS:
        numeric = [column for column in columns if column.is_numeric]
        if len(numeric) < 2:
            raise StratmixError(
                f"The preset {preset} needs several responses from each participant, but {source} seems to have one. "
                "For single responses, use base-rate."
            )
        series = roles.rank_candidates([dict(enumerate(numeric, start=1))], len)
    is_named = responses.candidates[0].score_name(names.RESPONSE_NAMES) > 0
    run = series.best
    if run and (preset or len(run) > 2 or not is_named or responses.best in run.values()):
        _describe_wide_trajectories(draft, series, responses, preset)
        return
    draft.data.append("# One response from each participant.")
    values = _add_response(draft, responses)
    presets.add_estimate_classes(draft, values[np.isfinite(values)])


def _describe_wide_trajectories(
    draft: Draft, series: Ranking[Series], numeric: Ranking[Column], preset: str | None
) -> None:
    run = series.candidates[0]
    columns, times = list(run.values()), list(run)
    if len(series.tied) > 1:
        draft.data += [f"# responses: {format_sequence(c.name for c in tied.values())}" for tied in series.tied[:10]]
        draft.data += ["# Choose one of the lists above.", f"responses: {UNSET}"]
    else:
        others = format_list(column.name for column in numeric.candidates if column not in columns)
        comment = "Guessed: a wide layout, one column for each time."
        draft.data += format_comment(f"{comment} Other numbers: {others}." if others else comment)
        draft.data.append(f"responses: {format_sequence(column.name for column in columns)}")
    if times != (positions := list(range(1, len(times) + 1))):
        line = f"times: [{', '.join(f'{time:.15g}' for time in times)}]"
        if preset == "stock-flow":
            draft.data.append(f"# Times are 1, 2, ..., as the classes assume. The names suggest {line}")
            times = list(map(float, positions))
        else:
            draft.data += ["# Guessed from the names. Without this key, times are 1, 2, ...", line]
    row_count = len(columns[0].codes)
    observations = {
        "trajectory": np.tile(np.arange(row_count), len(times)),
        "time": np.repeat(np.array(times, dtype=float), row_count),
        "response": _declare_missing(draft, columns),
    }
    presets.add_trajectory_classes(draft, pl.DataFrame(observations).drop_nans(), preset, is_datetime=False)


def describe_long_rows(
    draft: Draft, columns: list[Column], participant: Column, preset: str | None, source: str
) -> None:
    """Describe a file in which each participant has several rows."""
    levels = roles.rank_levels(columns, participant)
    unit, times = [participant], roles.rank_times(columns, [participant])
    if level := levels.best:
        others = [column for column in columns if column is not level]
        is_complete_key = count_combinations([participant, level]) == len(level.codes)
        if is_complete_key and (preset == "base-rate" or not level.is_numeric):
            draft.add_column_key("within", levels)
            describe_unit_rows(draft, others, preset, source)
            return
        nested_times = roles.rank_times(others, [participant, level])
        is_restarted = nested_times.best and nested_times.best not in times.candidates
        if not is_complete_key and (is_restarted or level.score_name(names.CONDITION_NAMES) > 0):
            draft.add_column_key("within", levels)
            unit, times, columns = [participant, level], nested_times, others
    if preset == "base-rate":
        raise StratmixError(
            f"The preset base-rate needs one response from each participant, but '{participant.name}' repeats in "
            f"{source}. Leave out the preset."
        )
    if not preset and (choice := roles.find_choice_column(columns, participant)):
        _describe_choices(draft, choice, [column for column in columns if column is not choice], unit)
        return

    responses = roles.rank_responses([column for column in columns if column not in times.tied[:1]], participant)
    response = _require_responses(responses, source).candidates[0]
    times = roles.rank_times([column for column in times.candidates if column is not response], unit)
    if selector := roles.find_row_selector(columns, response, participant):
        column, codes = selector
        values_text = format_sequence(column.levels[code] for code in codes)
        draft.data.append(f"select: {{{quote_text(column.name)}: {values_text}}}  # the rows with responses")
        columns = [other for other in columns if other is not response]
        response = response.mask_rows(np.isin(column.codes, codes))
        responses = Ranking([response, *responses.candidates[1:]], responses.tied)
    time, predictions = times.best, {}
    is_too_long = response.has_number.sum() > limits.TIMES.maximum * count_combinations(unit)
    is_trials = not time or is_too_long
    if not preset and len(responses.tied) == 1:
        varying = [c for c in columns if c not in (response, time) and not is_determined_by(c, participant)]
        predictions = strategies.find_numeric_predictions(response, varying, is_trials)
    if time and not (is_trials or predictions):
        draft.data.append("# Long layout, because ids repeat.")
        draft.add_column_key("time", times)
        if time.is_datetime:
            draft.data.append("time_unit: days  # slopes are per this unit")
        trajectory = np.unique(np.column_stack([column.codes for column in unit]), axis=0, return_inverse=True)[1]
        values = _add_response(draft, responses)
        observations = pl.DataFrame({"trajectory": trajectory, "time": time.numbers, "response": values})
        presets.add_trajectory_classes(draft, observations.drop_nans(), preset, time.is_datetime)
        return
    if preset:
        raise StratmixError(
            f"The preset {preset} needs a column of times, with at most {limits.TIMES.maximum} for each participant, "
            f"but {source} seems to have none. Leave out the preset."
        )
    draft.data.append("# Each row is a trial.")
    _add_trial(draft, columns, unit, response.has_number)
    values = _add_response(draft, responses)
    strategies.add_judgment_classes(draft, values[np.isfinite(values)], predictions)


def _describe_choices(draft: Draft, choice: Column, columns: list[Column], unit: list[Column]) -> None:
    draft.data += ["# Each row is a trial.", f"response: {quote_text(choice.name)}  # guessed"]
    _add_trial(draft, columns, unit, choice.codes >= 0)
    for column in columns:
        is_whole = bool(((column.numbers >= 0) & (column.numbers % 1 == 0)).all())
        if column.score_name(names.COUNT_NAMES) > 0 and is_whole and not is_determined_by(column, unit[0]):
            draft.data.append(f"count: {quote_text(column.name)}  # guessed: how many trials a row stands for")
            break
    strategies.add_choice_classes(draft, choice, columns)


def _add_trial(draft: Draft, columns: list[Column], unit: list[Column], is_answered: np.ndarray) -> None:
    for column in columns:
        is_named = column.score_name(names.TRIAL_NAMES) > 0 and column.is_numeric
        is_complete = is_named and column.has_number[is_answered].all()
        if is_complete and count_combinations([*unit, column], column.has_number) == column.has_number.sum():
            draft.data.append(f"trial: {quote_text(column.name)}  # guessed")
            return


def _require_responses(responses: Ranking[Column], source: str) -> Ranking[Column]:
    if not responses.best:
        raise StratmixError(f"{source} has no column of numbers that could be responses. Check the file.")
    return responses


def _add_response(draft: Draft, responses: Ranking[Column]) -> np.ndarray:
    """Add `response` and `missing`, and return the likeliest column's responses."""
    draft.add_column_key("response", responses)
    if len(responses.tied) > 1:
        comment = f"The numbers below suit {quote_text(responses.tied[0].name)}. For another response, change them."
        draft.model += format_comment(comment)
    return _declare_missing(draft, responses.candidates[:1])


def _declare_missing(draft: Draft, columns: list[Column]) -> np.ndarray:
    """Add `missing`, and return the responses of `columns`, one after another, with NaN for missing ones."""
    values = np.concatenate([column.numbers for column in columns])
    is_code = find_missing_codes(values)
    codes = [f"{code:g}" for code in np.unique(values[is_code])]
    texts = {column.levels[code] for column in columns for code in np.unique(column.codes[column.is_text])}
    # A text with a digit may be a mistyped response, which the user should see.
    if len(texts) <= MAX_DECLARED_TEXTS:
        codes += sorted(text for text in texts if not any(map(str.isdigit, text)))
    line = f"missing: {format_sequence(codes)}  # guessed" if codes else "# missing: [-99]  #"
    draft.data.append(f"{line} codes for a missing response")
    return np.where(is_code, np.nan, values)
