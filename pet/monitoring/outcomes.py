"""What happened against what was predicted: overall, by band, by period and by segment."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from pet.errors import quoted
from pet.evaluation.missing_outcomes import MEASURED, OPEN, Account, account_for
from pet.evaluation.provenance import Coverage
from pet.evaluation.segmentation import cross, split
from pet.evaluation.verdict import Verdict, percentages
from pet.metrics import mean_auc
from pet.monitoring.findings import (
    MIN_ODDS,
    MIN_PART_ODDS,
    OUTCOMES_RISK,
    Finding,
    critical,
    odds_apart,
)
from pet.monitoring.tally import BAND_EDGES, CELL, NO_ACTION, Tally, mean, total

MIN_AUC_LOSS = 0.03
MIN_EVENTS = 10
MIN_PART_SHARE = 0.05  # the least gap in a part of the rows, as a share of all the events
N_CHECKS = 6  # the measured rows, the open ones too, the latest period, bands, segments and AUC


@dataclass(frozen=True, kw_only=True)
class PartVerdict(Verdict):
    """The verdict on the rows called `name`: their `weight`, and how many outcomes are `known`."""

    name: str
    known: int
    weight: float

    @property
    def gap(self) -> float:
        """The events that are too many or too few, however the open outcomes turn out."""
        return abs(self.nearest - self.predicted) * self.weight

    def __str__(self) -> str:
        predicted, observed = percentages(self.predicted, self.nearest)
        is_low = self.nearest > self.predicted
        if self.open_share:
            observed = f"at {'least' if is_low else 'most'} {observed}"
        return f"too {'low' if is_low else 'high'}: it was {predicted} where {observed} happened"


@dataclass(frozen=True)
class Measurements:
    """How many outcomes are known, and how those that count compare with the predictions.

    `arrivals` counts them for each action and period. `observed` has the measured rows' log-loss,
    AUC and cost per row, and `expected` what calibrated probabilities would give on the same rows.
    """

    known: int
    coverage: Coverage
    is_settled: bool  # too few are open to matter
    arrivals: list[dict[str, Any]]
    overall: list[PartVerdict]
    bands: list[PartVerdict]
    periods: list[PartVerdict]
    segments: dict[str, list[PartVerdict]]
    observed: dict[str, float | None]
    expected: dict[str, float | None]


def performance(
    tally: Tally, sums: pl.DataFrame, sample: pl.DataFrame, is_expected: bool
) -> dict[str, float | None]:
    """Log-loss, AUC and cost per row. If `is_expected`, as the probabilities promise them."""
    scores = {c: sample[f"p{c}"].to_numpy() for c in tally.places}
    labels = sample["label"].to_numpy()
    classes = ((own, own if is_expected else labels == c) for c, own in scores.items())
    costed = sums.filter("is_costed")
    loss = "entropy" if is_expected else "log_loss"
    cost = "expected_cost" if is_expected else "cost"
    return {
        "log_loss": mean(sums, loss) if total(sums) else None,
        "auc": mean_auc(classes, sample["weight"].to_numpy()),
        "cost": mean(costed, cost) if total(costed) else None,
    }


def _auc_error(area: float, hits: float, misses: float) -> float:
    """Hanley and McNeil's standard error."""
    spread = area * (1 - area) + (hits - 1) * (area / (2 - area) - area**2)
    spread += (misses - 1) * (2 * area**2 / (1 + area) - area**2)
    return float(np.sqrt(max(spread, 0) / (hits * misses)))


def _band_name(band: int) -> str:
    return "{:.4g}% to {:.4g}%".format(*100 * np.array([0, *BAND_EDGES, 1])[band : band + 2])


def cell_account(tally: Tally) -> tuple[pl.DataFrame, Account]:
    """Each cell with its standing, and their account."""
    known_rows = pl.col("rows").filter(pl.col("is_known")).sum()
    cells = tally.sums.group_by(CELL, maintain_order=True).agg(
        pl.sum("rows"), known_rows=known_rows
    )
    account = account_for(
        cells["known_rows"].to_numpy(),
        cells["band"].to_numpy(),
        cells["taken"].replace(NO_ACTION, None),
        times=np.where(cells["is_young"], np.inf, cells["period"] * tally.width),
        horizon=tally.horizon if tally.is_timed or not tally.horizon else None,
        rows=cells["rows"].to_numpy(),
        event_rate=1 - max(tally.model.priors or tally.model.frequencies),
    )
    return cells.with_columns(standing=account.standing), account


class _Judge:
    """The tests on the measured rows. `sums` and `sample` have only those with outcomes."""

    def __init__(self, tally: Tally, cells: pl.DataFrame, held_out: int | None) -> None:
        self.tally = tally
        measured = cells.filter(standing=MEASURED)
        self.sums = tally.sums.filter("is_known").join(
            measured, CELL, "semi", maintain_order="left"
        )
        self.open = tally.sums.join(cells.filter(standing=OPEN), CELL, "semi")
        sample = tally.terms(tally.sample).with_row_index("row").filter("is_known")
        self.sample = sample.join(measured, CELL, "semi", maintain_order="left")
        # Where the size of training is unknown, only the size of a gap allows for its error.
        self.trained_on = tally.training_rows or held_out or 1e12
        self.held_out = held_out or self.trained_on / 5

    def verdicts(
        self, parts: Iterable[tuple[str, pl.DataFrame]], places: Sequence[int]
    ) -> list[PartVerdict]:
        """For each named part of the sums that has outcomes, the verdict on some classes."""
        found = []
        for name, sums in parts:
            known = sums.filter("is_known")
            weight = total(sums)
            waiting = total(sums.filter(is_known=False))
            for place in places if total(known) else ():
                verdict = Verdict.of(
                    self.tally.model.classes[place],
                    predicted=mean(sums, f"predicted{place}"),
                    observed=mean(known, f"hits{place}"),
                    size=weight * self.tally.efficiency,
                    open_share=waiting / weight,
                )
                n_known = int(total(known, "rows"))
                found.append(PartVerdict(**vars(verdict), name=name, known=n_known, weight=weight))
        return found

    def each_class(self, sums: pl.DataFrame) -> list[PartVerdict]:
        return self.verdicts([("all", sums)], self.tally.places)

    def by(self, key: str, name: Callable[[int], str]) -> list[PartVerdict]:
        parts = self.sums.sort(key).partition_by(key)
        return self.verdicts([(name(part[key][0]), part) for part in parts], [self.tally.shown])

    def segments(self, columns: Sequence[str]) -> list[PartVerdict]:
        """The segments are those of the whole sample, so that every table has the same bands."""
        everyone = self.tally.sample
        weights = everyone["weight"].to_numpy()
        cells = self.tally.by_columns(everyone, columns)
        found = cross((split(column, weights) for column in cells), weights)
        measured = found._replace(codes=found.codes[self.sample["row"]])
        parts = measured.parts(self.sample["weight"].to_numpy())
        return self.verdicts(
            [(name, self.sample[rows]) for name, rows in parts], [self.tally.shown]
        )

    def is_off(self, part: PartVerdict, least_odds: float, fitted_on: float, n_tests: int) -> bool:
        """Whether a gap is large and beyond chance. The prediction is itself an estimate, from
        `fitted_on` rows, and so the evidence is less than the rows alone would give."""
        verdict = Verdict.of(
            part.class_name,
            part.predicted,
            part.observed,
            size=1 / (1 / (part.weight * self.tally.efficiency) + 1 / fitted_on),
            level=1 - OUTCOMES_RISK / N_CHECKS / n_tests,
            open_share=part.open_share,
        )
        return verdict.is_off and odds_apart(part.predicted, part.nearest) >= least_odds

    def off(self, classes: list[PartVerdict]) -> PartVerdict | None:
        found = [r for r in classes if self.is_off(r, MIN_ODDS, self.trained_on, len(classes))]
        return max(found, key=lambda each: odds_apart(each.predicted, each.nearest), default=None)

    def part_off(self, parts: list[PartVerdict], n_tests: int) -> PartVerdict | None:
        """The part that is furthest off, among those whose gap is a fair share of all events."""
        weight = sum(each.weight for each in parts)
        events = sum(each.weight * each.predicted for each in parts)
        found = [
            each
            for each in parts
            if each.gap >= MIN_PART_SHARE * events
            and self.is_off(each, MIN_PART_ODDS, self.held_out * each.weight / weight, n_tests)
        ]
        return max(found, key=lambda each: each.gap, default=None)

    def ranking(self, found: Measurements, trained: float | None) -> list[Finding]:
        """AUC is held to what these very rows should give: a narrower set is harder to rank."""
        observed = found.observed["auc"]
        expected = found.expected["auc"]
        if observed is None or expected is None:
            return []
        sizes = np.bincount(self.sample["label"], self.sample["weight"]) * self.tally.efficiency
        misses = sizes.max()
        hits = sizes.sum() - misses
        if hits < MIN_EVENTS:
            return []
        due = min(expected, trained or 1)
        error = _auc_error((due + observed) / 2, hits, misses)
        error *= np.sqrt(1 + sizes.sum() / self.held_out)
        if due - observed < max(MIN_AUC_LOSS, error * critical(OUTCOMES_RISK / N_CHECKS)):
            return []
        sentence = (
            f"The model ranks worse than it should: AUC is {observed:.3f}, where these rows "
            f"should give {expected:.3f}."
        )
        return [Finding("ranking", "AUC", "retrain", sentence)]

    def calibration(self, found: Measurements) -> list[Finding]:
        with_open = pl.concat([self.sums, self.open])
        known = self.sums.filter(pl.col("weight") > 0)
        latest = known.filter(pl.col("period") == pl.col("period").max())
        checks = [
            ("", self.off(found.overall)),
            # Too many may have happened already, whatever is still to come.
            (", counting the open outcomes,", self.off(self.each_class(with_open))),
            (" in the latest measured period", self.off(self.each_class(latest))),
        ]
        if band := self.part_off(found.bands, len(found.bands)):
            checks.append((f" in the band from {band.name}", band))
        for where, off in checks:
            if off:
                sentence = f"The probability of {quoted(off.class_name)}{where} is {off}."
                return [Finding("calibration", off.class_name, "recalibrate", sentence)]
        n_tests = sum(map(len, found.segments.values()))
        findings = []
        for column, parts in found.segments.items():
            if off := self.part_off(parts, n_tests):
                sentence = (
                    f"Where {quoted(column)} is {quoted(off.name)}, the probability of "
                    f"{quoted(off.class_name)} is {off}."
                )
                findings.append(Finding("segment", column, "retrain", sentence))
        return findings


def compare_outcomes(
    tally: Tally, held_out: int | None, training_auc: float | None, by: Mapping[str, list[str]]
) -> tuple[Measurements, list[Finding]]:
    """`held_out` is the number of rows that training measured on. `by` has the columns of each
    way to divide the rows into segments."""
    cells, account = cell_account(tally)
    arrivals = cells.group_by("period", "taken").agg(pl.col("rows", "known_rows").sum())
    judge = _Judge(tally, cells, held_out)
    found = Measurements(
        known=int(cells["known_rows"].sum()),
        coverage=account.coverage,
        is_settled=account.is_settled,
        arrivals=[
            {"action": action, "period": tally.name(period), "start": tally.start(period)}
            | {"rows": rows, "known": known}
            for period, action, rows, known in arrivals.sort("period", "taken").iter_rows()
        ],
        overall=judge.each_class(judge.sums),
        bands=judge.by("band", _band_name),
        periods=judge.by("period", tally.name),
        segments={name: judge.segments(own) for name, own in by.items() if len(judge.sample)},
        observed=performance(tally, judge.sums, judge.sample, is_expected=False),
        expected=performance(tally, judge.sums, judge.sample, is_expected=True),
    )
    return found, judge.ranking(found, training_auc) + judge.calibration(found)
