"""The last good copy of each served model, for starting while the registry is down."""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import orjson
from mlflow.utils.workspace_context import get_request_workspace

from pet.atomic import whole_file
from pet.errors import ModelFileError
from registry.artifact import LoadedVersion, Version, open_folder
from registry.loading import fetch
from registry.refs import Canary, Ref
from registry.store import Store

SPARE_COPIES = 4  # that no name points to: a rollback finds its version at hand
DRAFT_SECONDS = 3600  # an older download was left by a process that died


class Note(NamedTuple):
    """The version that a reference stood for, and when the registry last confirmed it."""

    ref: Ref
    version: Version
    canary: Canary | None  # that takes a share from it
    confirmed: float


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def _age(path: Path) -> float:
    try:
        return time.time() - path.stat().st_mtime
    except OSError:  # another worker has just removed it
        return 0.0


class DiskCache:
    """Copies of versions on disk, and notes of which version each reference stands for.

    Workers share it. Each store and workspace has its own folder, since names mean nothing
    across them. The disk only saves time, so no failure to write it is an error.
    """

    def __init__(self, store: Store, folder: Path | None, max_names: int, max_bytes: int) -> None:
        self.store = store
        self.max_names = max_names
        self.max_bytes = max_bytes
        key = "\n".join(filter(None, [store.public_uri, get_request_workspace()]))
        root = (folder or store.home / "cache") / _digest(key)
        self.copies = root / "models"
        self.notes_folder = root / "refs"
        self.trouble: str | None = None  # why the folder cannot be written
        self._outdated: set[Ref] = set()  # whose notes could be neither changed nor removed

    def create(self) -> None:
        """Make the folders if need be, and find out whether they can be written."""
        try:
            for folder in (self.copies, self.notes_folder):
                folder.mkdir(parents=True, exist_ok=True)
                with tempfile.TemporaryFile(dir=folder, prefix=".") as probe:
                    os.write(probe.fileno(), b"\n")
        except OSError as error:
            self.trouble = f"{folder}: {error.strerror}"
        else:
            self.trouble = None

    def folder(self, version: Version) -> Path:
        return self.copies / version.identity

    def _open_copy(self, version: Version, may_fetch: bool) -> LoadedVersion | None:
        """None if the cache has no good copy, and cannot take one."""
        folder = self.folder(version)
        try:
            return open_folder(version, folder)
        except ModelFileError:
            if not may_fetch:
                raise
        if _age(folder) > 1:  # damaged; a newer one is another worker's fresh download
            shutil.rmtree(folder, ignore_errors=True)
        self.create()
        if self.trouble:
            return None
        try:
            fetch(self.store, version, folder)
        except (OSError, ModelFileError):  # the disk may be too full for it
            return None
        try:
            return open_folder(version, folder)
        except ModelFileError:
            shutil.rmtree(folder, ignore_errors=True)
            raise

    @contextmanager
    def open(self, version: Version, may_fetch: bool) -> Iterator[tuple[LoadedVersion, Path]]:
        """A version and the folder of its files, which is a temporary one if the cache fails."""
        if loaded := self._open_copy(version, may_fetch):
            yield loaded, self.folder(version)
            return
        with tempfile.TemporaryDirectory(prefix="pet-") as scratch:
            folder = Path(scratch) / "model"
            fetch(self.store, version, folder)
            yield open_folder(version, folder), folder

    def _note_file(self, ref: Ref) -> Path:
        return self.notes_folder / f"{_digest(str(ref))}.json"

    def _read_note(self, path: Path) -> Note | None:
        try:
            note = orjson.loads(path.read_bytes())
            ref = Ref.parse(note["ref"])
            canary = Canary(**note["canary"]) if note.get("canary") else None
            found = Note(ref, Version(**note["version"]), canary, path.stat().st_mtime)
        except (OSError, ValueError, LookupError, TypeError):
            return None
        return None if found.ref in self._outdated else found

    def note(self, ref: Ref) -> Note | None:
        return self._read_note(self._note_file(ref))

    def notes(self) -> list[Note]:
        """Every note, the most lately confirmed first."""
        notes = filter(None, map(self._read_note, self.notes_folder.glob("*.json")))
        return sorted(notes, key=lambda note: -note.confirmed)

    def remember(self, ref: Ref, version: Version, canary: Canary | None = None) -> None:
        """Note what the registry has just said."""
        path = self._note_file(ref)
        note = self._read_note(path)
        try:
            if note and (note.version, note.canary) == (version, canary):
                self.confirm(ref)
                return
            with whole_file(path) as file:
                file.write(orjson.dumps({"ref": str(ref), "version": version, "canary": canary}))
            self._outdated.discard(ref)
            self._trim()
        except OSError:
            self.forget(ref)  # or a restart in an outage would bring back an older version

    def confirm(self, ref: Ref) -> None:
        """Note that the registry still says the same."""
        with suppress(OSError):
            os.utime(self._note_file(ref))

    def forget(self, ref: Ref) -> None:
        try:
            self._note_file(ref).unlink(missing_ok=True)
        except OSError:
            self._outdated.add(ref)

    def _trim(self) -> None:
        """Keep within the limits. Copies named by number go first, and champions' last."""
        notes = sorted(self.notes(), key=lambda note: note.ref.precedence)
        for note in notes[self.max_names :]:
            self.forget(note.ref)
        named = {self.folder(note.version): None for note in notes[: self.max_names]}
        others = sorted((f for f in self.copies.iterdir() if f not in named), key=_age)
        spare = [folder for folder in others if not folder.name.startswith(".")]
        unwanted = [f for f in others if f not in spare and _age(f) > DRAFT_SECONDS]
        held = 0
        for place, folder in enumerate([*named, *spare[:SPARE_COPIES]]):
            with suppress(OSError):
                held += sum(path.stat().st_size for path in folder.rglob("*"))
            if place and held > self.max_bytes:
                unwanted.append(folder)
        for folder in unwanted + spare[SPARE_COPIES:]:
            shutil.rmtree(folder, ignore_errors=True)
