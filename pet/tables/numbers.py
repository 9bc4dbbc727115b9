"""Numbers as people write them: decimal commas, thousands marks, markers for a missing value.

Most text has one reading. `1.234` and `1,234` have two, and the one taken depends on how sure we
are of the decimal mark and on which of them the feature's training values make plausible.
"""

from collections import Counter
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import polars as pl

from pet.errors import quoted
from pet.tables.conventions import Conventions, Mark, Spell
from pet.tables.distribution import Distribution
from pet.tables.markers import without_markers
from pet.tables.units import POINT_CURRENCIES, split_units
from pet.tables.values import SPACES, TWO_READINGS, is_number

_GAPS = "[ '\u2019\u00a0\u202f\u2009]"
OTHER: dict[Mark, Mark] = {".": ",", ",": "."}
FEW_CELLS = 32  # up to here, Python's loops beat the fixed cost of polars' calls
MIN_VOTES = 3  # fewer cells than this are strays, not a file's convention

# What a cell shows of the decimal mark: nothing, which it is, or a mark that could be either.
PLAIN, SHOWS_POINT, SHOWS_COMMA, LONE_POINT, LONE_COMMA = range(5)
_SHOWS = {".": SHOWS_POINT, ",": SHOWS_COMMA}
_LONE = {".": LONE_POINT, ",": LONE_COMMA}


def _pattern(decimal: str, thousands: str) -> str:
    grouped = f"[1-9][0-9]{{0,2}}((?:[{thousands}][0-9]{{3}})+|(?:{_GAPS}[0-9]{{3}})+)"
    body = f"({grouped}|[0-9]+)([{decimal}][0-9]*)?|[{decimal}][0-9]+"
    return f"[-+\u2212]?({body})([eE][-+]?[0-9]+)?"


PATTERNS = {mark: _pattern(mark, other) for mark, other in OTHER.items()}
ANY_NUMBER = f"({PATTERNS['.']}|{PATTERNS[',']})"


@dataclass(frozen=True)
class NumberCells:
    """A column of text, parsed as far as each cell alone allows."""

    values: np.ndarray  # a lone mark is read as decimal; NaN if missing; infinity if no number
    forms: np.ndarray
    units: pl.Series | None = None  # a percent or currency sign, or null; None if no cell has one

    @classmethod
    def parse(cls, texts: pl.Series) -> "NumberCells":
        if len(texts) <= FEW_CELLS and all(map(has_one_reading, cells := texts.to_list())):
            points = [SHOWS_POINT * ("." in cell) for cell in cells]
            return cls(np.array(cells, np.float64), np.array(points, np.uint8))
        quick = texts.cast(pl.Float64, strict=False)
        values, forms = np.array(quick.to_numpy()), np.zeros(len(texts), np.uint8)
        has_point = _matches(texts, r"\.")
        if has_point.any():
            forms[has_point] = SHOWS_POINT
            forms[_matches(texts, f"^{TWO_READINGS}$")] = LONE_POINT
        if quick.null_count() == texts.null_count():
            return cls(values, forms)
        rest = np.flatnonzero(quick.is_null() & texts.is_not_null())
        values[rest], forms[rest] = _parse_untidy(texts[rest])
        if not len(rest := rest[np.isinf(values[rest])]):
            return cls(values, forms)
        bare, found = split_units(texts[rest].str.strip_chars(SPACES))
        values[rest], forms[rest] = _parse_untidy(bare)
        by_point = found.is_in(POINT_CURRENCIES).fill_null(False).to_numpy()
        grouped = rest[by_point & (forms[rest] == LONE_COMMA)]
        values[grouped], forms[grouped] = np.rint(1000 * values[grouped]), SHOWS_POINT
        units = texts.clear(len(texts)).scatter(rest, found)
        return cls(values, forms, units if units.count() else None)

    def usual_unit(self) -> str | None:
        return None if self.units is None else str(self.units.drop_nulls().mode().sort()[0])

    def votes(self) -> Counter[str]:
        """How many cells show each mark to be the decimal one, and how many ('?') leave it open."""
        counts = np.bincount(self.forms, minlength=5).tolist()
        lone = counts[LONE_POINT] + counts[LONE_COMMA]
        return Counter({".": counts[SHOWS_POINT], ",": counts[SHOWS_COMMA], "?": lone})

    def groups_thousands(self, mark: Mark) -> bool:
        return bool(np.any(self.forms == _LONE[OTHER[mark]]))


def has_one_reading(text: str | None) -> bool:
    """Whether this is surely a plain number, such as 12 or 0.5."""
    return text is not None and is_number(text) and text[-4:-3] != "."


def _matches(texts: pl.Series, pattern: str) -> np.ndarray:
    return texts.str.contains(pattern).fill_null(False).to_numpy()


def _parse_untidy(texts: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    texts = without_markers(texts.str.strip_chars(SPACES))
    point, comma = (_matches(texts, f"^{PATTERNS[mark]}$") for mark in OTHER)
    lone = _matches(texts, f"^{TWO_READINGS}$")
    lone_comma = lone & _matches(texts, ",")
    kinds = [lone_comma, lone, point & ~comma, comma & ~point]
    forms = np.select(kinds, [LONE_COMMA, LONE_POINT, SHOWS_POINT, SHOWS_COMMA], PLAIN)
    values = np.where(texts.is_null().to_numpy(), np.nan, np.inf)
    by_comma = lone_comma | (comma & ~point)
    for (mark, other), rows in zip(OTHER.items(), (point & ~by_comma, by_comma), strict=True):
        bare = texts.filter(rows).str.replace_all(f"[{other}]|{_GAPS}", "")
        values[rows] = bare.str.replace_many([mark, "\u2212"], [".", "-"]).cast(float).to_numpy()
    return values, forms


class Certainty(IntEnum):
    """How sure the decimal mark is."""

    DOUBTFUL = 0  # a cell with two readings needs training to rule one of them out
    USUAL = 1  # it is the model's own; whether the other mark groups thousands is unknown
    KNOWN = 2  # the other mark does
    SHOWN = 3  # many cells of this file agree
    GIVEN = 4  # the user said so


@dataclass(frozen=True)
class NumberReader:
    """Reads one column's text under one decimal mark. Outside a file, `spell` is None."""

    mark: Mark
    certainty: Certainty
    distribution: Distribution | None
    unit: str | None = None
    spell: Spell | None = None
    is_learning: bool = False  # then a bare 0.12 among percentages is a doubt

    @classmethod
    def usual(cls, conventions: Conventions, distribution: Distribution | None) -> "NumberReader":
        certainty = Certainty.KNOWN if conventions.thousands else Certainty.USUAL
        return cls(conventions.decimal, certainty, distribution, conventions.unit)

    def read(self, cells: NumberCells) -> np.ndarray:
        """NaN for a missing value, and infinity for a cell that is refused."""
        values, other = cells.values.copy(), OTHER[self.mark]
        if self.spell or other == ",":  # a program may always write its numbers with a point
            values[cells.forms == _SHOWS[other]] = np.inf
        for mark in OTHER:
            if (rows := cells.forms == _LONE[mark]).any():
                values[rows] = self._choose(values[rows], mark == self.mark, cells.usual_unit())
        return values if cells.units is None else self._under_units(values, cells.units)

    def _under_units(self, values: np.ndarray, units: pl.Series) -> np.ndarray:
        is_bare = units.is_null().to_numpy()
        if self.unit is None:  # 13.5% is 13.5 or 0.135, whichever training makes plausible
            percent = (units == "%").fill_null(False).to_numpy() & (values != 0)
            shares = np.round(values[percent] / 100, 12)
            values[percent] = self._only_plausible(values[percent], shares)
            return values
        refused = (units != self.unit).fill_null(False).to_numpy()
        if self.is_learning and self.unit == "%":
            refused = refused | (is_bare & (np.abs(values) > 0))
        return np.where(refused, np.inf, values)

    def _fits(self, values: np.ndarray) -> np.ndarray:
        seen = self.distribution
        return np.ones(len(values), np.bool_) if seen is None else seen.admits(values)

    def _only_plausible(self, own: np.ndarray, other: np.ndarray) -> np.ndarray:
        own_fits, other_fits = self._fits(own), self._fits(other)
        return np.where(own_fits == other_fits, np.inf, np.where(own_fits, own, other))

    def _choose(self, small: np.ndarray, is_decimal: bool, unit: str | None) -> np.ndarray:
        large = np.rint(1000 * small)
        own, other = (small, large) if is_decimal else (large, small)
        if self.certainty >= (Certainty.SHOWN if is_decimal else Certainty.GIVEN):
            return own
        is_foreign = unit not in (None, "%", *POINT_CURRENCIES)  # €1.200 is seldom 1.2
        usual = is_decimal and not is_foreign
        if self.certainty >= (Certainty.USUAL if usual else Certainty.KNOWN):
            return np.where(self._fits(other) & ~self._fits(own), np.inf, own)
        found = self._only_plausible(own, other)
        # Only a file's own cells can speak for a comma as the decimal mark; the range alone cannot.
        is_unvouched = self.certainty >= Certainty.USUAL and not is_decimal and self.mark == "."
        return np.where(found == own, own, np.inf) if is_unvouched else found

    def problem(self, text: str) -> str:
        """Why `read` refuses this cell."""
        cells, spell, shown = NumberCells.parse(pl.Series([text])), self.spell, quoted(text)
        small, form = cells.values[0], cells.forms[0]
        unit = cells.usual_unit()
        is_bare = unit is None and self.unit == "%" and self.is_learning
        if np.isfinite(small) and self.unit and (is_bare or unit not in (None, self.unit)):
            return f"{shown} is not in this column's unit, {self.unit!r}; convert it"
        if np.isfinite(small) and unit == "%" and self.unit is None:
            return f"{shown} could be {small:g} or {small / 100:g}; write it without the sign"
        if form in _LONE.values():
            fix = "send it as a number, not as text"
            if spell:
                fix = (
                    f"give the decimal mark with {spell('decimal', '.')} or {spell('decimal', ',')}"
                )
            return f"{shown} is ambiguous, since it could be {small:g} or {1000 * small:.0f}; {fix}"
        if np.isfinite(small):
            fix = f", or give the mark with {spell('decimal', OTHER[self.mark])}" if spell else ""
            return (
                f"{shown} does not use this column's decimal mark, {self.mark!r}; correct it{fix}"
            )
        if text.strip().lower().lstrip("+-") in ("inf", "infinity"):
            return "infinity is not a usable number"
        fix = f"; correct it, or read it as missing with {spell('missing', shown)}" if spell else ""
        return f"{shown} is not a number{fix}"


def _leader(votes: Counter[str]) -> Mark | None:
    return None if votes["."] == votes[","] else "." if votes["."] > votes[","] else ","


def elect_mark(
    conventions: Conventions, column: Counter[str], file: Counter[str], has_semicolons: bool
) -> tuple[Mark, Certainty]:
    """A column's decimal mark, from the votes of its own cells and of the whole file's. A few
    cells can raise a doubt, but only many can overrule the model's own convention."""
    usual, mark = conventions.decimal, _leader(column) or _leader(file)
    if mark is None:
        if has_semicolons and usual == ".":
            return usual, Certainty.DOUBTFUL
        return usual, NumberReader.usual(conventions, None).certainty
    least = 1 if has_semicolons and mark == "," else max(MIN_VOTES, file["?"] / 10)
    if file[mark] >= max(least, 3 * file[OTHER[mark]]):
        return mark, Certainty.SHOWN
    if mark != usual:
        return mark, Certainty.DOUBTFUL
    return mark, Certainty.USUAL if file[OTHER[mark]] else Certainty.KNOWN
