"""What a correction adds to the log-probabilities, as expressions: `pet.model.derived`,
`pet.model.linear` and the trees. They hold for rows with no unknown value."""

import math
from collections.abc import Sequence

import numpy as np

from pet.errors import LimitError
from pet.export.expressions import Expression, clip, combined, find, pick, where
from pet.export.trees import trees_of
from pet.model import derived
from pet.model.correction import Corrector
from pet.model.derived import HUGE, MAX_COMBINATIONS, MS_A_DAY, NAMED_PARTS
from pet.model.linear import GAP, N_CATEGORIES, LinearTerm
from pet.tables.values import EXACT_INTEGERS


def _ratio(top: Expression, bottom: Expression, floor: float) -> Expression:
    if floor == 0:
        bottom = where(bottom < 0, 0, bottom)
    to_zero = where(top > 0, HUGE, where(top < 0, -HUGE, top))
    return where(bottom.equals(0), to_zero, top / bottom)


def _date_part(part: str, moment: Expression) -> Expression:
    days = moment // MS_A_DAY
    if part == "hour":
        return moment % MS_A_DAY / 3_600_000
    if part == "weekday":
        return (days + 3) % 7
    of_era = ((days + 719_468) % 146_097).named()
    year = ((of_era - of_era // 1460 + of_era // 36_524 - of_era // 146_096) // 365).named()
    of_year = (of_era - (year * 365 + year // 4 - year // 100)).named()
    month = (of_year * 5 + 2) // 153
    return (month + 2) % 12 if part == "month" else of_year - (month * 153 + 2) // 5 + 1


def _cell(
    corrector: Corrector, number: int, sources: Sequence[int], values: Sequence[Expression]
) -> tuple[np.ndarray, Expression]:
    """One combination's rates and counts by cell, the empty cell's last, and a row's cell."""
    arrays = corrector.arrays
    radixes = arrays.radix[list(sources)].tolist()
    if math.prod(radixes) > EXACT_INTEGERS:
        raise LimitError("the model combines too many categories to export; drop the widest column")
    digits = []
    for at, source in enumerate(sources):
        digit = (values[source] + 1) % radixes[at]  # a gap's is 0
        digits.append(digit * math.prod(radixes[at + 1 :]))
    own = np.flatnonzero(arrays.keys % MAX_COMBINATIONS == number)
    own = own[np.argsort(arrays.keys[own])]
    place = find(arrays.keys[own] // MAX_COMBINATIONS, combined("add", digits))
    return arrays.cells[np.append(own, -1)], place


def _derived(corrector: Corrector, values: Sequence[Expression]) -> list[Expression]:
    features = corrector.derivation.features
    cells = {
        sources: _cell(corrector, number, sources, values)
        for number, sources in enumerate(derived.combinations(features))
    }
    found = []
    for each in features:
        first = values[each.sources[0]]
        last = values[each.sources[-1]]
        if each.is_by_cell:
            table, place = cells[each.sources]
            value = pick(table[:, each.of_class if each.operation == "rate" else -1], place)
        elif each.operation == "ratio":
            value = _ratio(first, last, corrector.arrays.floors[each.sources[-1]])
        elif each.operation == "difference":
            value = first - last
        elif each.operation == "days":
            value = (first - last) / MS_A_DAY
        else:
            value = _date_part(each.operation, first)
        if each.operation in NAMED_PARTS:
            value = where(first.is_gap(), len(NAMED_PARTS[each.operation]), value)
        found.append(value.named())
    return found


def _normal_score(knots: np.ndarray, scores: np.ndarray, value: Expression) -> Expression:
    pieces = [
        (clip(value, low, high) - low) * (rise / (high - low))
        for low, high, rise in zip(knots, knots[1:], np.diff(scores), strict=False)
        if high - low > 2e-300
    ]
    return (combined("add", pieces or [value * 0]) + scores[0]).named()


def _linear_terms(
    linear: LinearTerm, layout: np.ndarray, values: Sequence[Expression]
) -> list[list[Expression]]:
    """For each feature, its amount in each lane."""
    terms = []
    for place, value in enumerate(values):
        gap = layout[place, GAP]
        if n_categories := layout[place, N_CATEGORIES]:
            by_code = linear.levels[[*range(gap + 1, gap + 1 + n_categories), gap, gap]]
            terms.append([pick(levels, value) for levels in by_code.T])
            continue
        score = _normal_score(linear.knots[place], linear.scores[place], value)
        lanes = zip(linear.levels[gap], linear.slopes[place], strict=True)
        terms.append([where(value.is_gap(), if_gap, score * slope) for if_gap, slope in lanes])
    return terms


def shifts(corrector: Corrector, values: Sequence[Expression]) -> list[Expression]:
    """What the trees and the linear term add in each lane, from the features' values."""
    inputs = [*values, *_derived(corrector, values)]
    trees = trees_of(corrector.forest, corrector.compiled, corrector.values, inputs)
    terms = [trees.for_known_values(corrector.schema).sums()]
    if corrector.linear:
        terms += _linear_terms(corrector.linear, corrector.layout, values)
    return [combined("add", lane).named() for lane in zip(*terms, strict=True)]
