"""The files of a folder that holds one table in parts."""

from pathlib import Path

from pet.errors import PetError, listed

_BOOKKEEPING = ("*.crc", ".DS_Store", "_metadata", "_common_metadata")  # never rows


def table_files(source: Path, remarks: list[str]) -> list[Path]:
    """The file itself, or the files in a folder.

    Whatever their names, except that Spark and Hadoop keep markers and unfinished files under
    names that start with _ or a dot.
    """
    if not source.is_dir():
        return [source]
    files = []
    skipped: dict[str, list[str]] = {}
    for path in sorted(source.rglob("*")):
        name, why = path.relative_to(source), None
        if path.is_dir():
            why = "links to folders are not followed" if path.is_symlink() else None
        elif any(part[0] in "._" for part in name.parts):
            if path.is_file() and path.stat().st_size and not any(map(path.match, _BOOKKEEPING)):
                why = "not empty, but a name that starts with _ or a dot marks a file as hidden"
        elif path.stat().st_size:
            files.append(path)
        else:
            why = "empty"
        if why:
            skipped.setdefault(why, []).append(str(name))
    remarks += [f"Skipped {listed(names)}: {why}." for why, names in skipped.items()]
    if not files:
        raise PetError(" ".join([f"the folder {source} holds no file to read.", *remarks]))
    return files
