"""What happened against what was predicted: overall, by band, by period and by segment."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from pet.errors import quoted
from pet.evaluation.segments import split
from pet.metrics import auc
from pet.monitoring.findings import OUTCOMES_RISK, Finding, critical
from pet.monitoring.miscalibration import MIN_ODDS, MIN_PART_ODDS, MIN_PART_SHARE, Rates
from pet.monitoring.ripeness import coverage
from pet.monitoring.tally import BAND_EDGES, Tally

MIN_AUC_LOSS = 0.03
MIN_EVENTS = 10
N_CHECKS = 6  # the ripe rows, all rows, the latest ripe period, bands, segments and AUC
RECALIBRATE = "Recalibrate on recent rows."


@dataclass(frozen=True)
class Outcomes:
    """How many outcomes are known, and how the ripe ones compare with the predictions.

    `coverage` has an entry for each action and period. `observed` has the ripe rows' log-loss,
    AUC and cost per row, and `expected` what calibrated probabilities would give on the same rows.
    """

    known: int
    ripe: int
    coverage: list[dict[str, Any]]
    overall: list[Rates] = field(default_factory=list)
    bands: list[Rates] = field(default_factory=list)
    periods: list[Rates] = field(default_factory=list)
    segments: dict[str, list[Rates]] = field(default_factory=dict)
    observed: dict[str, float | None] = field(default_factory=dict)
    expected: dict[str, float | None] = field(default_factory=dict)


def totals(sums: pl.DataFrame) -> dict[str, float]:
    return sums.drop("action").sum().row(0, named=True)


def over(total: float, count: float) -> float | None:
    return total / count if count else None


def sample_auc(tally: Tally, sample: pl.DataFrame, is_expected: bool) -> float | None:
    """The AUC as training reports it. If `is_expected`, each row is a hit by its probability."""
    areas, sizes, weights = [], [], sample["weight"].to_numpy()
    for place in tally.places:
        scores = sample[f"p{place}"].to_numpy()
        hits = scores if is_expected else (sample["label"] == place).to_numpy().astype(float)
        if weights @ hits > 0 and weights @ (1 - hits) > 0:
            both = np.append(weights * hits, weights * (1 - hits))
            areas.append(auc(np.tile(scores, 2), np.arange(len(both)) < len(hits), both))
            sizes.append(weights @ hits)
    return float(np.average(areas, weights=sizes)) if areas else None


def _auc_error(area: float, hits: float, misses: float) -> float:
    """Hanley and McNeil's standard error."""
    spread = area * (1 - area) + (hits - 1) * (area / (2 - area) - area**2)
    spread += (misses - 1) * (2 * area**2 / (1 + area) - area**2)
    return float(np.sqrt(max(spread, 0) / (hits * misses)))


def _band_name(band: int) -> str:
    return "{:.4g}% to {:.4g}%".format(*100 * np.array([0, *BAND_EDGES, 1])[band : band + 2])


class _Judge:
    def __init__(self, tally: Tally, cells: pl.DataFrame, held_out: int | None) -> None:
        self.tally, self.classes, ripe = tally, tally.model.classes, cells.filter("is_ripe")
        keys = "action", "period"
        self.sums = tally.sums.join(ripe, keys, "semi", maintain_order="left")
        sample = tally.sample.with_columns(period=pl.col("time") // tally.width)
        self.sample = sample.join(ripe, keys, "semi", maintain_order="left")
        # Where the size of training is unknown, only the size of a gap allows for its error.
        self.trained_on = tally.training_rows or held_out or 1e12
        self.held_out = held_out or self.trained_on / 5

    def rates(self, sums: pl.DataFrame, name: str, place: int) -> list[Rates]:
        found = totals(sums.filter(pl.col("class") == place))
        efficiency = self.tally.efficiency
        return [Rates.of(name, self.classes[place], found, efficiency)] if found["known"] else []

    def each_class(self, sums: pl.DataFrame, name: str) -> list[Rates]:
        return [each for place in self.tally.places for each in self.rates(sums, name, place)]

    def by(self, key: str, name: Any) -> list[Rates]:
        parts = self.sums.sort(key).partition_by(key, maintain_order=True)
        return [r for part in parts for r in self.rates(part, name(part[key][0]), self.tally.shown)]

    def segments(self, column: pl.Series) -> list[Rates]:
        weights, labels = (self.sample[name].to_numpy() for name in ("weight", "label"))
        place, known = self.tally.shown, labels >= 0
        predicted = self.sample[f"p{place}"].to_numpy() * weights
        terms = {
            "all": weights, "known": weights * known, "known_rows": known,
            "hits": weights * (labels == place), "predicted": predicted,
            "known_predicted": predicted * known,
        }  # fmt: skip
        sums = {
            name: {key: float(term[rows].sum()) for key, term in terms.items()}
            for name, rows in split(column, weights)
        }
        return [
            Rates.of(name, self.classes[place], own, self.tally.efficiency)
            for name, own in sums.items()
            if own["known"]
        ]

    def off(self, candidates: list[Rates]) -> Rates | None:
        limit, efficiency = (
            critical(OUTCOMES_RISK / N_CHECKS, len(candidates)),
            self.tally.efficiency,
        )
        found = [r for r in candidates if r.is_off(MIN_ODDS, efficiency, self.trained_on, limit)]
        return max(found, key=lambda r: abs(r.nearest - r.predicted_of_all), default=None)

    def part_off(self, parts: list[Rates], n_tests: int) -> Rates | None:
        """The part that is furthest off, among those whose gap is a fair share of all events."""
        limit, efficiency = critical(OUTCOMES_RISK / N_CHECKS, n_tests), self.tally.efficiency
        total, events = (
            sum(r.weight for r in parts),
            sum(r.weight * r.predicted_of_all for r in parts),
        )
        gaps = {
            r: abs(r.nearest - r.predicted_of_all) * r.weight
            for r in parts
            if r.is_off(MIN_PART_ODDS, efficiency, self.held_out * r.weight / total, limit)
        }
        large = [r for r, gap in gaps.items() if gap >= MIN_PART_SHARE * events]
        return max(large, key=gaps.__getitem__, default=None)

    def ranking(self, found: Outcomes, trained: float | None) -> list[Finding]:
        """AUC is held to what these very rows should give: a narrower set is harder to rank."""
        observed, expected = found.observed.get("auc"), found.expected.get("auc")
        if observed is None or expected is None:
            return []
        known = self.sample.filter(pl.col("label") >= 0)
        sizes = np.bincount(known["label"], known["weight"]) * self.tally.efficiency
        misses, hits = sizes.max(), sizes.sum() - sizes.max()
        if hits < MIN_EVENTS:
            return []
        due = min(expected, trained or 1)
        error = _auc_error((due + observed) / 2, hits, misses)
        error *= np.sqrt(1 + sizes.sum() / self.held_out)
        if due - observed < max(MIN_AUC_LOSS, error * critical(OUTCOMES_RISK / N_CHECKS)):
            return []
        sentence = (
            f"The model ranks worse than it should: AUC is {observed:.3f}, where these rows "
            f"should give {expected:.3f}. Retrain on recent rows; recalibrating cannot mend this."
        )
        return [Finding("ranking", "AUC", "retrain", sentence)]

    def calibration(self, found: Outcomes) -> list[Finding]:
        sums = self.tally.sums
        with_outcomes = sums.filter(pl.col("known").sum().over("action") > 0)
        latest = self.sums.filter(pl.col("period") == pl.col("period").max())
        checks = [
            ("", self.off(found.overall)),
            # Too many may have happened already, whatever is still to come.
            (", counting the rows not yet ripe,", self.off(self.each_class(with_outcomes, ""))),
            (" in the latest ripe period", self.off(self.each_class(latest, ""))),
        ]
        if band := self.part_off(found.bands, len(found.bands)):
            checks.append((f" in the band from {band.name}", band))
        for where, off in checks:
            if off:
                sentence = f"The probability of {quoted(off.class_name)}{where} is {off}."
                return [
                    Finding(
                        "calibration", off.class_name, "recalibrate", f"{sentence} {RECALIBRATE}"
                    )
                ]
        n_tests, findings = sum(map(len, found.segments.values())), []
        for column, parts in found.segments.items():
            if off := self.part_off(parts, n_tests):
                sentence = (
                    f"Where {quoted(column)} is {quoted(off.name)}, the probability of "
                    f"{quoted(off.class_name)} is {off}. Retrain on recent rows."
                )
                findings.append(Finding("segment", column, "retrain", sentence))
        return findings


def compare_outcomes(
    tally: Tally, held_out: int | None, training_auc: float | None
) -> tuple[Outcomes | None, list[Finding]]:
    """None if no outcome is known. `held_out` is the number of rows that training measured on."""
    is_shown = pl.col("class") == tally.shown
    cells = coverage(tally.sums.filter(is_shown))
    if not (known := int(cells["known_rows"].sum())):
        return None, []
    listed = [
        {"action": action, "period": tally.name(period), "start": tally.start(period)}
        | {"rows": rows, "known": count, "is_ripe": is_ripe}
        for action, period, rows, count, is_ripe in cells.iter_rows()
    ]
    judge, found = _Judge(tally, cells, held_out), Outcomes(known, 0, listed)
    if (sums := totals(judge.sums.filter(is_shown)))["known"]:
        sample = judge.sample.filter(pl.col("label") >= 0)
        observed, expected = (
            {
                "log_loss": sums[loss] / sums["known"],
                "auc": sample_auc(tally, sample, is_expected),
                "cost": over(sums[cost], sums["known_costed"]),
            }
            for loss, cost, is_expected in (
                ("loss", "cost", False),
                ("known_entropy", "known_expected_cost", True),
            )
        )
        columns = [judge.sample[f"by{n}"].alias(name) for n, name in enumerate(tally.by)]
        found = Outcomes(
            known, int(sums["known_rows"]), listed, judge.each_class(judge.sums, "all"),
            judge.by("band", _band_name), judge.by("period", tally.name),
            {column.name: judge.segments(column) for column in columns if len(column)},
            observed, expected,
        )  # fmt: skip
    return found, judge.ranking(found, training_auc) + judge.calibration(found)
