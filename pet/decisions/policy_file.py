"""A policy's YAML file, whose mistakes are named by their line.

Only numbers and gaps are recognised. YAML's other guesses would read NO as false and 010 as 8.
"""

import io
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import yaml

from pet.decisions.policy import policy_of
from pet.errors import PetError, quoted
from pet.model.storage import StoredModel
from pet.sources.read_options import ReadOptions
from pet.sources.text import open_text
from pet.validation import Place, PlacedError

PolicyTerms = Mapping[str, Any] | str | PathLike[str]
MAX_BYTES = 2**20
MAX_VALUES = 100_000  # an alias can repeat a part without end
MAX_DEPTH = 8
_NUMBER = re.compile(r"[-+]?((0|[1-9]\d{,14})(\.\d*)?|\.\d+)([eE][-+]?\d+)?$")
_QUOTES = 'an operator goes in straight quotes, as in [[age, ">=", 18]]'


class _Dumper(yaml.SafeDumper):
    """Quotes every text that would be read as a number."""


def _number(dumper: _Dumper, number: float) -> yaml.Node:
    is_whole = number.is_integer() and abs(number) < 1e15
    return dumper.represent_int(int(number)) if is_whole else dumper.represent_float(number)


_Dumper.add_representer(float, _number)
_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", _NUMBER, None)


def _plain(node: yaml.Node, place: Place, lines: dict[Place, int]) -> Any:
    """A node's value. Each place's line is added to `lines`."""
    lines.setdefault(place, node.start_mark.line + 1)
    if len(lines) > MAX_VALUES or len(place) > MAX_DEPTH:
        raise PlacedError("it is too large or too deeply nested for a policy", place)
    if node.tag.removeprefix("tag:yaml.org,2002:") not in ("str", "seq", "map"):
        raise PlacedError(f"YAML takes {quoted(node.tag)} for a tag; {_QUOTES}", place)
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, (*place, at), lines) for at, item in enumerate(node.value)]
    if isinstance(node, yaml.ScalarNode):
        if node.style is None and _NUMBER.match(node.value):
            return float(node.value) if node.value.strip("+-0123456789") else int(node.value)
        return None if node.style is None and node.value in ("", "~", "null") else node.value
    entries = {}
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise PlacedError("a key must be a name", place)
        own = (*place, key.value)
        lines[own] = key.start_mark.line + 1
        if key.value in entries:
            raise PlacedError(f"{quoted(key.value)} is given twice", own)
        entries[key.value] = _plain(value, own, lines)
    return entries


def _parsed(path: Path, lines: dict[Place, int]) -> dict[str, Any]:
    if len(data := path.read_bytes()) > MAX_BYTES:
        raise PlacedError(f"a policy may have up to {MAX_BYTES:,} bytes")
    with open_text(io.BytesIO(data), ReadOptions(), []) as file:
        text = "".join(file)
    try:
        root = yaml.compose(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        lines[()] = mark.line + 1 if mark else 1
        hint = f"; {_QUOTES}" if mark and text[mark.index : mark.index + 1] in ">!,]" else ""
        raise PlacedError(f"not valid YAML: {getattr(error, 'problem', error)}{hint}") from None
    if not isinstance(root, yaml.MappingNode):
        raise PlacedError("a policy is a set of keys, starting as in 'class: bad'")
    return {key: value for key, value in _plain(root, (), lines).items() if value is not None}


@contextmanager
def opened(policy: PolicyTerms) -> Iterator[Mapping[str, Any]]:
    """The terms that are given, or those of a file. An error about one of them gains its place."""
    lines: dict[Place, int] = {}
    try:
        yield policy if isinstance(policy, Mapping) else _parsed(Path(policy), lines)
    except PlacedError as error:
        place = error.place
        if isinstance(policy, Mapping):
            path = ".".join(map(str, place))
            raise PetError(f"{error}" if path in str(error) else f"{path}: {error}") from None
        known = (lines[place[:n]] for n in range(len(place), -1, -1) if place[:n] in lines)
        raise PetError(f"{Path(policy).name}, line {next(known, 1)}: {error}") from None


def policy_terms(model: StoredModel) -> dict[str, Any]:
    """The stored policy under a file's keys. One that only has costs gets the rarest class."""
    if (policy := policy_of(model)) is None:
        raise PetError("this version has no policy; store one with `pet policy`")
    _, rarest = min(zip(model.frequencies, model.classes, strict=True))
    return {"class": rarest} | policy.written()


def policy_text(model: StoredModel) -> str:
    """The stored policy as a file that gives it again."""
    terms = policy_terms(model)
    text = yaml.dump(
        terms,
        None,
        _Dumper,
        default_flow_style=None,
        width=120,
        allow_unicode=True,
        sort_keys=False,
    )
    return text.rstrip()
