"""Numbers as people write them: decimal commas, thousands marks, markers for a missing value."""

from collections import Counter, defaultdict
from collections.abc import Mapping

import polars as pl

from pet.errors import PetError, RowError, quoted
from pet.files.options import ReadOptions
from pet.tables.markers import MARKERS

_GAPS = "[ '\u2019\u00a0\u202f\u2009]"


def _pattern(decimal: str, thousands: str) -> str:
    grouped = f"[1-9][0-9]{{0,2}}((?:[{thousands}][0-9]{{3}})+|(?:{_GAPS}[0-9]{{3}})+)"
    body = f"({grouped}|[0-9]+)([{decimal}][0-9]*)?|[{decimal}][0-9]+"
    return f"[-+\u2212]?({body})([eE][-+]?[0-9]+)?"


PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
ANY_NUMBER = f"({PATTERNS['.']}|{PATTERNS[',']})"
_TWO_READINGS = "^[-+\u2212]?[1-9][0-9]{0,2}[.,][0-9]{3}$"


def without_markers(texts: pl.Series) -> pl.Series:
    return texts.set(texts.str.to_lowercase().is_in(list(MARKERS)).fill_null(False), None)


def _leader(votes: Counter[str]) -> str | None:
    return None if votes["."] == votes[","] else max(".,", key=votes.__getitem__)


class NumberReader:
    """Learns a file's decimal mark from its cells, and remembers it from batch to batch."""

    def __init__(self, options: ReadOptions, point_is_usual: bool) -> None:
        self.options, self.point_is_usual = options, point_is_usual
        self.votes: dict[str, Counter[str]] = defaultdict(Counter)
        self.settled: dict[str, str] = {}

    def read(self, columns: Mapping[str, pl.Series], faults: list[RowError]) -> list[pl.Series]:
        fits = {}
        for name, texts in columns.items():
            fits[name] = {mark: texts.str.contains(f"^{p}$") for mark, p in PATTERNS.items()}
            point, comma = fits[name].values()
            self.votes[name] += Counter({".": (point & ~comma).sum(), ",": (comma & ~point).sum()})
        return [self._column(texts, fits[name], faults) for name, texts in columns.items()]

    def _mark(self, texts: pl.Series) -> str:
        name = texts.name
        if given := self.options.decimal or self.settled.get(name):
            return given
        own, of_file = _leader(self.votes[name]), _leader(sum(self.votes.values(), Counter()))
        doubtful = texts.filter(texts.str.contains(_TWO_READINGS))
        if doubtful.is_empty():
            return own or of_file or "."
        mark = (own or of_file) if own is None or of_file in (None, own) else None
        if not (own or of_file) and self.point_is_usual and not doubtful.str.contains(",").any():
            mark = "."
        if mark is None:
            raise PetError(
                f"column {name!r}: {quoted(doubtful[0])} is ambiguous, since its mark could be a "
                f"decimal or a thousands mark; give the decimal mark with "
                f"{self.options.spell('decimal', '.')} or {self.options.spell('decimal', ',')}"
            )
        return self.settled.setdefault(name, mark)

    def _column(
        self, texts: pl.Series, fits: dict[str, pl.Series], faults: list[RowError]
    ) -> pl.Series:
        mark = self._mark(texts)
        other = "," if mark == "." else "."
        for row in (~fits[mark]).arg_true():
            problem = self.not_a_number(texts[row])
            if fits[other][row]:
                problem = (
                    f"{quoted(texts[row])} does not use this column's decimal mark, {mark!r}; "
                    f"correct it, or give the mark with {self.options.spell('decimal', other)}"
                )
            faults.append(RowError(row, texts.name, problem))
        numbers = texts.cast(pl.Float64, strict=False)
        if mark == "," or numbers.null_count() > texts.null_count():
            bare = texts.str.replace_all(f"[{other}]|{_GAPS}", "")
            numbers = bare.str.replace_many([mark, "\u2212"], [".", "-"]).cast(float, strict=False)
        return numbers

    def not_a_number(self, text: str) -> str:
        if text.lower().lstrip("+-") in ("inf", "infinity"):
            return "infinity is not a usable number"
        hint = self.options.spell("missing", quoted(text))
        return f"{quoted(text)} is not a number; correct it, or read it as missing with {hint}"
