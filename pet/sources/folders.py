"""The files of a folder that holds one table in parts."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pet.errors import PetError, listed

_BOOKKEEPING = ("*.crc", ".DS_Store", "_metadata", "_common_metadata")  # never rows


def partition_of(name: str) -> dict[str, str | None]:
    """The columns that `key=value` folders give to the file of this relative name."""
    pairs = (part.split("=", 1) for part in Path(name).parent.parts if "=" in part[1:])
    return {unquote(k): None if v == "__HIVE_DEFAULT_PARTITION__" else unquote(v) for k, v in pairs}


def typed_value(text: str | None) -> Any:
    """A partition's value as the number or date that was written, where it plainly is one."""
    if text and re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d+)?", text):
        return float(text) if "." in text else int(text)
    if text and re.fullmatch(r"\d{4}-\d\d-\d\d", text):
        with suppress(ValueError):
            return date.fromisoformat(text)
    return text


def is_delta(folder: Path) -> bool:
    return (folder / "_delta_log").is_dir()


def _parts(folder: Path) -> Iterator[Path]:
    """Everything in a folder, at any depth. A Delta table is one part."""
    for path in sorted(folder.iterdir()):
        if path.is_dir() and not path.is_symlink() and not is_delta(path):
            yield from _parts(path)
        else:
            yield path


def table_files(source: Path, remarks: list[str]) -> list[Path]:
    """The file or Delta table itself, or those in a folder.

    Whatever their names, except that Spark and Hadoop keep markers and unfinished files under
    names that start with _ or a dot.
    """
    if not source.is_dir() or is_delta(source):
        return [source]
    if table := next(filter(is_delta, source.resolve().parents), None):
        raise PetError(f"{source} may hold deleted rows; name its whole Delta table, {table}")
    files = []
    skipped: dict[str, list[str]] = {}
    for path in _parts(source):
        name = path.relative_to(source)
        why = None
        if path.is_dir() and path.is_symlink():
            why = "links to folders are not followed"
        elif any(part[0] in "._" for part in name.parts):
            if path.is_file() and path.stat().st_size and not any(map(path.match, _BOOKKEEPING)):
                why = "not empty, but a name that starts with _ or a dot marks a file as hidden"
        elif path.suffix == ".names":
            continue  # read with its data
        elif path.is_dir() or path.stat().st_size:
            files.append(path)
        else:
            why = "empty"
        if why:
            skipped.setdefault(why, []).append(str(name))
    remarks += [f"Skipped {listed(names)}: {why}." for why, names in skipped.items()]
    if not files:
        raise PetError(" ".join([f"the folder {source} holds no file to read.", *remarks]))
    return files
