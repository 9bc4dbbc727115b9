"""Features that merely move on with time: dates, parts of the calendar, and counters."""

import re

import numpy as np
from scipy.stats import spearmanr

from pet.tables.schema import Feature

# The least and greatest value of each part of the calendar, when it is a number.
_CALENDAR = {
    "hour": (0, 24), "weekday": (0, 7), "dow": (0, 7), "day": (0, 366), "week": (0, 53),
    "month": (0, 12), "quarter": (1, 4), "season": (0, 4), "year": (1900, 2200),
}  # fmt: skip
_DURATIONS = {"per", "since", "last", "in", "to", "count", "num", "n", "birth"}
MIN_TREND = 0.95  # a step up, as from a change of unit, reaches 0.87 at most


def _is_calendar(feature: Feature) -> bool:
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", feature.name)]
    if not words or _DURATIONS.intersection(words) or not (seen := feature.distribution):
        return False
    part = words[0] if "of" in words else words[-1]
    if part not in _CALENDAR:
        return False
    low, high = _CALENDAR[part]
    return feature.kind == "categorical" or (seen.whole and low <= seen.low and seen.high <= high)


def is_counter(feature: Feature, codes: np.ndarray, times: np.ndarray) -> bool:
    """Whether a number carries on from the top of its training range: it rises with time, or
    has gone no further than by that range again."""
    seen, known = feature.distribution, np.isfinite(codes)
    if feature.kind != "numeric" or not seen or not seen.edges or not known.any():
        return False
    values, times = codes[known], times[known]
    if values.min() < seen.edges[-1] or values.max() <= seen.high:
        return False
    # One value throughout may be today's number, but further out it is a placeholder such as 99.
    reach = (seen.high - seen.low) * (1 if np.ptp(values) else 0.1)
    if values.min() >= seen.high and values.max() <= seen.high + reach:
        return True
    return bool(np.ptp(values) and np.ptp(times) and spearmanr(values, times)[0] > MIN_TREND)


def is_clock(feature: Feature) -> bool:
    """Whether a feature is a date, or by its name and range a part of the calendar."""
    return feature.kind == "date" or _is_calendar(feature)
