"""How a model does, and whom it treats how, in each segment of one column."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from pet.evaluation.error_rates import DecidedRows, ErrorRate, error_rates
from pet.evaluation.ratios import Interval, Part, Rates
from pet.evaluation.segmentation import Segmentation
from pet.evaluation.verdict import Direction, judge
from pet.metrics import mean_auc
from pet.statistics import effective_rows

MIN_ROWS = 100  # a smaller segment is not one that others are held to
MIN_SHARE = 0.02


@dataclass(frozen=True)
class MeasuredSegment:
    """The rows with one value, or band of values, of a column.

    `predicted`, `observed`, `interval` (95%, of `observed`), `direction` and `auc` are of one
    class, in the rows whose outcomes count. `observed` is None without any, and `auc` without rows
    both in and out of the class. `mean_probability` and each share in `actions` are of all the
    rows, and `action_ratios` has that share over the highest in any segment that is not small.

    Where there are actions, `ratio` is the entry of `action_ratios` for `ratio_of`, the action
    given to the rows least likely to be of the class. `adverse_ratio` is the share of `adverse_of`,
    the action for the likeliest, over the lowest. A segment `is_best` if it gets the first most
    and the second least. Without actions, `ratio` is `mean_probability` over the lowest.
    Each ratio has a 95% interval, and is None if the segments could not be compared.
    """

    column: str
    value: str
    rows: int
    share: float  # of all the weight
    class_name: str
    predicted: float
    observed: float | None
    interval: tuple[float, float]
    direction: Direction
    auc: float | None
    mean_probability: float
    actions: dict[str, float]
    error_rates: list[ErrorRate]
    is_small: bool
    ratio: float | None = None
    ratio_interval: Interval | None = None
    ratio_of: str | None = None
    adverse_ratio: float | None = None
    adverse_interval: Interval | None = None
    adverse_of: str | None = None
    is_best: bool = False
    action_ratios: dict[str, float | None] = field(default_factory=dict)
    action_ratio_intervals: dict[str, Interval | None] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Segmenter:
    """Measures segments of `rows`, given each one's probability of the class at `place`, and a
    mask of those whose outcomes count."""

    rows: DecidedRows
    place: int
    predicted: np.ndarray
    counting: np.ndarray

    def segments(
        self, column: str, segmentation: Segmentation, can_compare: bool
    ) -> list[MeasuredSegment]:
        """Unless they `can_compare`, they have neither ratios nor error rates."""
        found = []
        parts = []
        for value, rows in segmentation.parts(self.rows.sample.weights):
            own = self.rows.take(rows)
            segment = self._measured(column, value, rows, own)
            found.append(segment)
            parts.append(Part(rows, replace(own.sample, is_open=None), not segment.is_small))
        if not can_compare:
            return [replace(each, error_rates=[]) for each in found]
        if len(found) == 1 or all(each.is_small for each in found):
            return found
        if self.rows.actions:
            return self._by_actions(found, parts)
        return self._by_probability(found, parts)

    def _measured(
        self, column: str, value: str, rows: np.ndarray, own: DecidedRows
    ) -> MeasuredSegment:
        class_name = own.classes[self.place]
        predicted = self.predicted[rows]
        hits = own.labels == self.place
        weights = own.sample.weights
        counted = own.sample.weighted(self.counting[rows])
        verdict = judge(class_name, predicted, hits, counted)
        known = counted.weights * (own.labels >= 0)
        share = float(weights.sum() / self.rows.sample.weights.sum())
        size = weights.sum() if own.sample.are_counts else effective_rows(weights)
        return MeasuredSegment(
            column=column,
            value=value,
            rows=len(rows),
            share=share,
            class_name=class_name,
            predicted=verdict.predicted,
            observed=verdict.observed if known.any() else None,
            interval=verdict.interval,
            direction=verdict.direction,
            auc=mean_auc([(predicted, hits)], known),
            mean_probability=own.sample.mean(predicted),
            actions={name: own.sample.mean(given) for name, given in own.actions.items()},
            error_rates=error_rates(own) if own.actions else [],
            is_small=bool(size < MIN_ROWS or share < MIN_SHARE),
        )

    def _by_probability(
        self, found: list[MeasuredSegment], parts: list[Part]
    ) -> list[MeasuredSegment]:
        ratios = Rates(self.predicted, parts).over_lowest()
        return [
            replace(each, ratio=ratio, ratio_interval=interval, is_best=_leads(each, ratio))
            for each, (ratio, interval) in zip(found, ratios, strict=True)
        ]

    def _by_actions(self, found: list[MeasuredSegment], parts: list[Part]) -> list[MeasuredSegment]:
        sample = self.rows.sample
        risks = {
            name: sample.weighted(given).mean(self.predicted)
            for name, given in self.rows.actions.items()
            if sample.weights[given].any()
        }
        # Mean risk would mislead: a large loan is reviewed at any risk, and a rule declines at any.
        limit = np.quantile(self.predicted, 0.1, weights=sample.weights, method="inverted_cdf")
        safest = sample.weighted(self.predicted <= limit)
        favoured = max(risks, key=lambda name: (safest.mean(self.rows.actions[name]), -risks[name]))
        adverse = max(risks, key=lambda name: (name != favoured, risks[name]))
        rates = {name: Rates(given, parts) for name, given in self.rows.actions.items()}
        ratios = {name: own.over_highest() for name, own in rates.items()}
        adverse_ratios = rates[adverse].over_lowest()
        least = min(each.actions[adverse] for each in found if not each.is_small)
        compared = []
        for place, each in enumerate(found):
            ratio, interval = ratios[favoured][place]
            each = replace(
                each,
                ratio=ratio,
                ratio_interval=interval,
                ratio_of=favoured,
                is_best=_leads(each, ratio) and each.actions[adverse] == least,
                action_ratios={name: own[place].value for name, own in ratios.items()},
                action_ratio_intervals={name: own[place].interval for name, own in ratios.items()},
            )
            if adverse != favoured:
                ratio, interval = adverse_ratios[place]
                each = replace(
                    each, adverse_ratio=ratio, adverse_interval=interval, adverse_of=adverse
                )
            compared.append(each)
        return compared


def _leads(segment: MeasuredSegment, ratio: float | None) -> bool:
    return ratio == 1 and not segment.is_small
