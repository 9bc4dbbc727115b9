"""Text formats that declare their columns: C4.5's names and data, and Weka's ARFF."""

import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from difflib import get_close_matches

from pet.errors import PetError, quoted
from pet.sources.addresses import AnyPath
from pet.sources.batch import Line
from pet.sources.read_options import ReadOptions
from pet.sources.text import open_text
from pet.tables.schema import ColumnNames, Kind, name_key

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ARFF_TOKEN = re.compile(rf"{_QUOTED}|%.*|[{{}},]|[^\s,{{}}%]+")
_ARFF_KINDS: dict[str, Kind] = {
    "numeric": "numeric",
    "real": "numeric",
    "integer": "numeric",
    "date": "date",
    "{": "categorical",
}
_JAVA_DATES = {"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m"}
_JAVA_DATES |= {"dd": "%d", "d": "%d", "HH": "%H", "H": "%H", "hh": "%I", "mm": "%M", "ss": "%S"}
_JAVA_DATES |= {"SSS": "%f", "a": "%p", "Z": "%z", "X": "%z", "XXX": "%z", "EEE": "%a"}
_C45_KINDS: dict[str, Kind | None] = {"continuous": "numeric", "date": "date", "timestamp": "date"}
_C45_KINDS |= {"ignore": None, "label": None, "time": None}


@dataclass
class Declaration:
    """A file's columns in order, with the kinds that it gives them."""

    names: list[str] = field(default_factory=list)
    kinds: dict[str, Kind] = field(default_factory=dict)
    ignored: set[str] = field(default_factory=set)


def _c45_text(line: str) -> str:
    """A line without its comment and its closing full stop."""
    return re.sub(r"(?<!\\)\|.*|(?<!\\)\.\s*(\|.*)?$", "", line.strip()).strip()


def _c45_cells(text: str) -> list[str]:
    cells = (cell.strip() for cell in re.split(r"(?<!\\),", text))
    return ["" if cell == "?" else re.sub(r"\\(.)", r"\1", cell) for cell in cells]


def c45_lines(lines: Iterable[str]) -> Iterator[Line]:
    """The rows of a C4.5 data file."""
    texts = enumerate(map(_c45_text, lines), 1)
    return ((number, _c45_cells(text)) for number, text in texts if text)


def _class_name(target: str | None, attributes: list[str]) -> str:
    """The target's name, unless that is an attribute's or looks like a slip for one."""
    keys = list(map(name_key, attributes))
    if target and not get_close_matches(name_key(target), keys, cutoff=0.8):
        return target
    return "class label" if ColumnNames(attributes).candidates("class") else "class"


def c45_declaration(
    data: AnyPath, target: str | None, options: ReadOptions, remarks: list[str]
) -> Declaration | None:
    """What the names file beside `data` says. None if there is none, or it is only prose."""
    plain = data.with_suffix("") if data.suffix in (".gz", ".bz2", ".xz", ".zst") else data
    if plain.suffix not in (".data", ".test", ".cases"):
        return None
    if not (path := plain.with_suffix(".names")).is_file():
        return None
    with path.open("rb") as file, open_text(io.BytesIO(file.read()), options, remarks) as lines:
        text = "\n".join(filter(None, map(_c45_text, lines)))
    first, *entries = re.sub(r"([,:])\n", r"\1", text).split("\n")
    parts = [re.split(r"(?<!\\):", entry) for entry in entries]
    if not parts or any(len(part) != 2 for part in parts):
        return None
    found = Declaration()
    for written, values in parts:
        found.names.append(name := re.sub(r"\\(.)", r"\1", written.strip()))
        if kind := _C45_KINDS.get(values.strip().lower(), "categorical"):
            found.kinds[name] = kind
        else:
            found.ignored.add(name)
    said = f"Took the columns from {path.name}"
    if first not in found.names:  # else it names the attribute that is the class
        found.names.append(name := _class_name(target, found.names))
        found.kinds[name] = "categorical"
        said += f", and read its classes, in the last column, as {name!r}"
    remarks.append(f"{said}.")
    return found


def is_arff(top: Iterable[str]) -> bool:
    """Whether these first lines open an ARFF file."""
    texts = (text for line in top if (text := line.strip()) and text[0] != "%")
    return bool(re.match(r"@relation\s", next(texts, ""), re.I))


def _tokens(line: str) -> list[str]:
    return [token for token in _ARFF_TOKEN.findall(line) if token[0] != "%"]


def _value(token: str) -> str:
    if token[0] not in "'\"":
        return "" if token == "?" else token
    controls = {"n": "\n", "t": "\t", "r": "\r"}
    return re.sub(r"\\(.)", lambda found: controls.get(found[1], found[1]), token[1:-1])


def _date_pattern(java: str) -> str:
    def code(found: re.Match[str]) -> str:
        return _JAVA_DATES.get(found[0], found[0].strip("'"))

    return re.sub(r"'[^']*'|([A-Za-z])\1*", code, java)


def _arff_cells(number: int, tokens: list[str], zeros: list[str]) -> list[str]:
    if "{" in tokens[1:]:
        raise PetError(f"line {number} has a weight in braces; make the weights an attribute")
    values = [token for token in tokens if token not in ("{", "}", ",")]
    if tokens[0] != "{":
        return list(map(_value, values))
    cells = zeros.copy()
    places = values[::2]
    if len(values) % 2 or not all(at.isdecimal() and int(at) < len(cells) for at in places):
        raise PetError(f"line {number} is not a sparse row of these attributes")
    for place, token in zip(places, values[1::2], strict=True):
        cells[int(place)] = _value(token)
    return cells


def read_arff(lines: Iterable[str]) -> tuple[Declaration, Iterator[Line]]:
    """An ARFF file's attributes and rows."""
    rest = ((number, tokens) for number, line in enumerate(lines, 1) if (tokens := _tokens(line)))
    found = Declaration()
    zeros = list[str]()
    dates = dict[int, str]()
    for number, (word, *tokens) in rest:
        if word.lower() == "@data":
            break
        if word.lower() != "@attribute":
            continue
        if len(tokens) < 2 or (form := tokens[1].lower()) not in (*_ARFF_KINDS, "string"):
            raise PetError(
                f"line {number}: we do not read the attribute {quoted(' '.join(tokens))}"
            )
        if form == "date" and tokens[2:]:
            dates[len(zeros)] = _date_pattern(_value(tokens[2]))
        found.names.append(name := _value(tokens[0]))
        if form in _ARFF_KINDS:
            found.kinds[name] = _ARFF_KINDS[form]
        # What a sparse row leaves out is zero, which for a nominal attribute is its first value.
        zero = "0" if found.kinds.get(name) == "numeric" else ""
        zeros.append(_value(tokens[2]) if form == "{" and tokens[2:] else zero)
    if not found.names:
        raise PetError("the ARFF file declares no attribute")

    def rows() -> Iterator[Line]:
        for number, tokens in rest:
            cells = _arff_cells(number, tokens, zeros)
            for place, pattern in dates.items():
                with suppress(ValueError, IndexError, re.error):  # judged later, as any cell is
                    cells[place] = datetime.strptime(cells[place], pattern).isoformat()
            yield number, cells

    return found, rows()
