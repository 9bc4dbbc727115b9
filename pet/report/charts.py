"""Charts as data: axes and series, which `parts.html` draws as SVG."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os.path import commonprefix
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from pet.tables.values import date_text

N_COLOURS = 6  # in the style sheet
N_TICKS = 5
MAX_LABEL = 22
WIDTH = 340
HEIGHT = 220
LETTER = 6.6  # about the width of one in a tick's label
_DAY = 86_400_000
_SUFFIXES = (1e3, "k"), (1e6, "M"), (1e9, "bn")


def short(text: str, max_length: int = 28) -> str:
    """The text on one line, cut in the middle, since names often differ only at one end."""
    text = "".join(each if each.isprintable() else " " for each in text)
    half = max_length // 2
    return text if len(text) <= max_length else f"{text[:half]}…{text[1 - half :]}"


def named(name: str, max_length: int = 28) -> str:
    """A class's name in quotes, so that one such as 1 is not taken for a figure."""
    return f"'{short(name, max_length)}'"


def percent(value: float) -> str:
    return f"{100 * value:.6g}%"


def number(value: float) -> str:
    """A round number, in few characters."""
    for size, suffix in _SUFFIXES:
        if max(size, 1e4) <= abs(value) < 1e3 * size:
            return f"{value / size:.10g}{suffix}"
    return f"{value:.10g}"


def _range(values: ArrayLike) -> tuple[float, float]:
    low = float(np.nanmin(values))
    high = float(np.nanmax(values))
    return (
        (low, high) if high - low > 1e-12 * max(abs(high), 1e-9) else (low, low + (abs(low) or 1))
    )


@dataclass(frozen=True)
class Axis:
    """A linear scale from `low` to `high`, with labelled ticks."""

    title: str
    low: float
    high: float
    ticks: Sequence[tuple[float, str]]

    @classmethod
    def fitting(
        cls, title: str, values: ArrayLike, show: Callable[[float], str] = number
    ) -> "Axis":
        """An axis that holds `values`, with round ticks at both ends and between."""
        low, high = _range(values)
        rough = high / N_TICKS - low / N_TICKS
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * each for each in (1, 2, 5, 10) if unit * each >= rough * 0.85)
        ends = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        ticks = [(place * step, show(place * step)) for place in range(ends[0], ends[1] + 1)]
        return cls(title, ticks[0][0], ticks[-1][0], ticks)

    @classmethod
    def of_dates(cls, title: str, milliseconds: ArrayLike) -> "Axis":
        """An axis of time, with ticks at the starts of years, months, days or smaller units."""
        low = float(np.nanmin(milliseconds))
        high = float(np.nanmax(milliseconds))
        if high <= low:
            return cls(title, low - _DAY, low + _DAY, [(low, date_text(low))])
        for unit in ("Y", "M", "D", "m", "s"):
            first, last = np.array([int(low), int(high)], "M8[ms]").astype(f"M8[{unit}]")
            count = int((last - first).astype(int))
            if count >= 2:
                step = math.ceil(count / (3 if unit in "ms" else 4))
                starts = first + np.arange(1, count + 1, step).astype(f"m8[{unit}]")
                places = starts.astype("M8[ms]").astype(float).tolist()
                return cls(title, low, high, list(zip(places, map(str, starts), strict=True)))
        return cls(title, low, high, [((low + high) / 2, date_text(low))])

    @classmethod
    def of_names(cls, names: Sequence[str]) -> "Axis":
        """An upright axis with the names at 0, 1, 2 and so on, from the top down."""
        cut = [short(name, MAX_LABEL) for name in names]
        ticks = []
        for place, (name, label) in enumerate(zip(names, cut, strict=True)):
            alike = [other for other, its in zip(names, cut, strict=True) if its == label]
            # Names that were cut to the same label are shown from where they differ.
            shared = len(commonprefix(alike))  # noqa: RUF071 - they are not paths
            rest = "…" + name[max(0, shared - 4) :]
            ticks.append((place, label if len(set(alike)) == 1 else short(rest, MAX_LABEL)))
        return cls("", len(names) - 0.5, -0.5, ticks)

    def share(self, values: ArrayLike) -> np.ndarray:
        """How far along the axis the values lie, from 0 to 1."""
        return (np.asarray(values, float) - self.low) / (self.high - self.low)


@dataclass(frozen=True)
class Series:
    """Points, and how to draw them. `strokes` and `bars` join them in pairs: see `between`."""

    x: ArrayLike
    y: ArrayLike
    name: str = ""  # in the legend
    look: Literal["line", "dots", "dotted-line", "guide", "strokes", "bars"] = "line"
    colour: int | None = 0  # None is grey

    @classmethod
    def bars(cls, lengths: ArrayLike) -> "Series":
        """A level bar for each name of `Axis.of_names`."""
        return cls(cls.between(0, lengths), np.repeat(np.arange(np.size(lengths)), 2), look="bars")

    @staticmethod
    def between(starts: ArrayLike, ends: ArrayLike) -> np.ndarray:
        """One coordinate of strokes or bars that run from `starts` to `ends`."""
        return np.column_stack(np.broadcast_arrays(starts, ends)).ravel()


@dataclass(frozen=True)
class Chart:
    """Series on two axes, drawn in their order. A point with a NaN is left out."""

    title: str
    caption: str
    x: Axis
    y: Axis
    series: Sequence[Series]

    @property
    def box(self) -> tuple[int, int, int, int]:
        """The left, top, right and bottom of the area inside the axes."""
        labels = round(LETTER * max(len(label) for _, label in self.y.ticks))
        return labels + (26 if self.y.title else 12), 8, WIDTH - 20, HEIGHT - 36

    @property
    def x_ticks(self) -> Sequence[tuple[float, str]]:
        """As many of the level axis's ticks as have room for their labels, with 0 among them."""
        ticks = self.x.ticks
        zero = next((n for n, (value, _) in enumerate(ticks) if value == 0), 0)
        needed = LETTER * (1 + max(len(label) for _, label in ticks))
        for step in range(1, len(ticks)):
            kept = ticks[zero % step :: step]
            if np.all(np.diff([self.label_place(*tick) for tick in kept]) >= needed):
                return kept
        return [ticks[zero]]

    def label_place(self, value: float, label: str) -> float:
        """The middle of a level tick's label: under the tick, as far as the chart has room."""
        half = LETTER * len(label) / 2
        return round(float(np.clip(self.place(value, self.y.low)[0][0], half, WIDTH - half)), 1)

    def place(self, x: ArrayLike, y: ArrayLike) -> list[tuple[float, float]]:
        """Where points are drawn."""
        left, top, right, bottom = self.box
        across = left + self.x.share(x) * (right - left)
        down = bottom + self.y.share(y) * (top - bottom)
        points = np.column_stack(np.broadcast_arrays(across, down)).round(1)
        return [(a, b) for a, b in points[np.isfinite(points).all(axis=1)].tolist()]

    def path(self, series: Series) -> str:
        """The series as the `d` of an SVG path."""
        in_pairs = series.look in ("strokes", "bars")
        return "".join(
            f"{'L' if (n % 2 if in_pairs else n) else 'M'}{x:g} {y:g}"
            for n, (x, y) in enumerate(self.place(series.x, series.y))
        )
