"""Numbers as people write them: decimal commas, thousands marks, percent and currency signs.

Most text has one reading. `1.234` and `1,234` have two, and the decimal mark chooses between
them, unless the feature's training values speak against it. A sign changes no number: 13.5% is
13.5.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl

from pet.errors import quoted
from pet.tables.conventions import AMBIGUOUS, Mark, Spell
from pet.tables.distribution import Distribution
from pet.tables.values import SPACES, TWO_READINGS, is_number, without_markers

_CURRENCY = r"(?:[A-Z]{1,2})?\$|\p{Sc}|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|SEK|NOK|DKK|PLN|zł|kr\.?"
_SIGN = "[-+\u2212]?"
_DIGITS = r"[0-9.,](?:.*[0-9])?"
_PARTS = (
    rf"^(?P<open>\()?(?P<sign>{_SIGN})(?P<before>{_CURRENCY})?\s*(?P<inner>{_SIGN}{_DIGITS})"
    rf"(?P<minus>-)?\s*(?P<after>%|{_CURRENCY})?(?P<close>\))?$"
)
_SAME = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "kr.": "kr"}
POINT_CURRENCIES = ("$", "£", "¥")  # whose users write 1,200 for twelve hundred

_GAPS = "[ '\u2019\u00a0\u202f\u2009]"
OTHER: dict[Mark, Mark] = {".": ",", ",": "."}
FEW_CELLS = 32  # up to here, Python's loops beat the fixed cost of polars' calls

# What a cell shows of the decimal mark: nothing, which it is, or a mark that could be either.
PLAIN, SHOWS_POINT, SHOWS_COMMA, LONE_POINT, LONE_COMMA = range(5)
_SHOWS = {".": SHOWS_POINT, ",": SHOWS_COMMA}
_LONE = {".": LONE_POINT, ",": LONE_COMMA}


def split_units(texts: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Each text without its unit, and the unit or null. Accountants' (5) and 5.00- are negative."""
    bracketed = texts.str.replace(rf"^({_CURRENCY})\s*\(", "(${1}")  # $(5) is ($5)
    parts = bracketed.str.extract_groups(_PARTS).struct.unnest()
    is_paired = pl.col("open").is_null() == pl.col("close").is_null()
    fits = is_paired & (pl.col("before").is_null() | pl.col("after").is_null())
    signs = pl.col("open").replace("(", "-"), "minus", "sign"
    number = pl.concat_str(*signs, "inner", ignore_nulls=True)
    found = parts.select(
        bare=pl.when(fits & pl.col("inner").is_not_null()).then(number).otherwise(texts),
        unit=pl.when(fits).then(pl.coalesce("before", "after")),
    )
    return found["bare"], found["unit"].replace(_SAME)


def _pattern(decimal: str, thousands: str) -> str:
    grouped = f"[1-9][0-9]{{0,2}}((?:[{thousands}][0-9]{{3}})+|(?:{_GAPS}[0-9]{{3}})+)"
    if thousands == ",":
        grouped += "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"  # lakhs and crores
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
        if len(texts) <= FEW_CELLS and all(map(has_one_reading, texts.to_list())):
            cells = texts.to_list()
            points = [SHOWS_POINT if "." in cell else PLAIN for cell in cells]
            return cls(np.array(cells, np.float64), np.array(points, np.uint8))
        quick = texts.cast(pl.Float64, strict=False)
        values = np.array(quick.to_numpy())
        forms = np.zeros(len(texts), np.uint8)
        has_point = _matches(texts, r"\.")
        if has_point.any():
            forms[has_point] = SHOWS_POINT
            forms[_matches(texts, f"^{TWO_READINGS}$")] = LONE_POINT
        if quick.null_count() == texts.null_count():
            return cls(values, forms)
        rest = np.flatnonzero(quick.is_null() & texts.is_not_null())
        values[rest], forms[rest] = _parse_untidy(texts[rest])
        rest = rest[np.isinf(values[rest])]
        if not len(rest):
            return cls(values, forms)
        bare, found = split_units(texts[rest].str.strip_chars(SPACES))
        values[rest], forms[rest] = _parse_untidy(bare)
        by_point = found.is_in(POINT_CURRENCIES).fill_null(False).to_numpy()
        grouped = rest[by_point & (forms[rest] == LONE_COMMA)]
        values[grouped] = np.rint(1000 * values[grouped])
        forms[grouped] = SHOWS_POINT
        units = texts.clear(len(texts)).scatter(rest, found)
        return cls(values, forms, units if units.count() else None)

    def usual_unit(self) -> str | None:
        return None if self.units is None else str(self.units.drop_nulls().mode().sort()[0])

    def marks_shown(self) -> Counter[str]:
        """How many cells show each mark to be the decimal one, and how many leave it open."""
        counts = np.bincount(self.forms, minlength=5).tolist()
        lone = counts[LONE_POINT] + counts[LONE_COMMA]
        return +Counter({".": counts[SHOWS_POINT], ",": counts[SHOWS_COMMA], AMBIGUOUS: lone})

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


@dataclass(frozen=True)
class NumberReader:
    """Reads one column's text under one decimal mark. Outside a file, `spell` is None.

    A cell with two readings is read by `mark` if its own mark is among the `certain` ones, or is
    among the `usual` ones and training does not speak against it. Otherwise training must rule
    out one reading.
    """

    mark: Mark
    usual: str
    distribution: Distribution | None
    unit: str | None = None
    certain: str = ""
    spell: Spell | None = None
    is_learning: bool = False  # then a bare 0.12 among percentages is a doubt

    def read(self, cells: NumberCells) -> np.ndarray:
        """NaN for a missing value, and infinity for a cell that is refused."""
        values = cells.values.copy()
        other = OTHER[self.mark]
        if self.spell or other == ",":  # a program may always write its numbers with a point
            values[cells.forms == _SHOWS[other]] = np.inf
        for mark in OTHER:
            rows = cells.forms == _LONE[mark]
            if rows.any():
                values[rows] = self._choose(values[rows], mark, cells.usual_unit())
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
        own_fits = self._fits(own)
        return np.where(own_fits == self._fits(other), np.inf, np.where(own_fits, own, other))

    def _choose(self, small: np.ndarray, mark: Mark, unit: str | None) -> np.ndarray:
        large = np.rint(1000 * small)
        own = small if mark == self.mark else large
        other = large if mark == self.mark else small
        if mark in self.certain:
            return own
        is_foreign = unit not in (None, "%", *POINT_CURRENCIES)  # €1.200 is seldom 1.2
        if mark in self.usual and (not is_foreign or OTHER[mark] in self.usual):
            return np.where(self._fits(other) & ~self._fits(own), np.inf, own)
        found = self._only_plausible(own, other)
        # The range alone cannot speak for a comma as the decimal mark.
        is_by_comma = (found != own) & (self.mark == ".") & (not is_foreign)
        return np.where(is_by_comma, np.inf, found)

    def problem(self, text: str) -> str:
        """Why `read` refuses this cell."""
        cells = NumberCells.parse(pl.Series([text]))
        spell = self.spell
        shown = quoted(text)
        small = cells.values[0]
        unit = cells.usual_unit()
        is_bare = unit is None and self.unit == "%" and self.is_learning
        if np.isfinite(small) and self.unit and (is_bare or unit not in (None, self.unit)):
            return f"{shown} is not in this column's unit, {self.unit!r}; convert it"
        if np.isfinite(small) and unit == "%" and self.unit is None:
            return f"{shown} could be {small:g} or {small / 100:g}; write it without the sign"
        if cells.forms[0] in _LONE.values():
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
