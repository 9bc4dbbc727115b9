"""The models in memory. A request for a loaded one reads a dictionary, and nothing else."""

import asyncio
import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass, field
from logging import ERROR
from typing import Any

from pet.errors import ModelFileError, PetError
from registry.artifact import Version
from registry.disk_cache import DiskCache
from registry.errors import NotFoundError, UnavailableError, redacted
from registry.lookup import resolve
from registry.refs import CANARY, Canary, Ref
from registry.store import Store
from service.errors import HttpError, overloaded
from service.logs import log, trace
from service.metrics import Metrics
from service.models import memory
from service.models.entry import CacheEntry, Failure, ServedModel
from service.settings import Settings

MAX_PENDING = 64
ANSWER_SECONDS = 2.0  # a registry that takes longer counts as down
LOAD_SECONDS = 60.0
RETRY_SECONDS = 5.0


def _unreachable() -> UnavailableError:
    return UnavailableError("the registry does not answer, and this model is not loaded")


async def _finishes(future: Future[Any], seconds: float) -> bool:
    """Whether it finishes in time. It is not cancelled, since other requests may wait for it."""
    done, _ = await asyncio.wait([asyncio.wrap_future(future)], timeout=seconds)
    return bool(done)


@dataclass
class Load:
    """A load under way: first the name is resolved, then its version is opened."""

    resolved: Future[None] = field(default_factory=Future)
    done: Future[CacheEntry | PetError] = field(default_factory=Future)


class ModelCache:
    """The loaded version for each name, within the limits on their number and size."""

    def __init__(self, store: Store, settings: Settings, metrics: Metrics) -> None:
        self.store = store
        self.settings = settings
        self.metrics = metrics
        self.disk = DiskCache(store, settings.cache_dir, settings.cache_models, settings.disk_bytes)
        self.entries: dict[Ref, CacheEntry] = {}
        self.canaries: dict[str, Canary] = {}
        self.crowded_out: dict[Ref, float] = {}  # when a canary last found no room
        self.registry_is_down = False
        self.started = False
        self.loads: dict[Ref, Load] = {}
        self._failures: dict[str, Failure] = {}
        self._lock = threading.Lock()
        self._loading = threading.Semaphore(2)

    @property
    def is_ready(self) -> bool:
        return self.started and bool(self.entries)

    def loaded_models(self) -> list[dict[str, Any]]:
        """The loaded models in the form of the registry's list, for when it has given none."""
        models: dict[str, dict[str, Any]] = {}
        for ref, entry in sorted(self.entries.copy().items(), key=lambda entry: str(entry[0])):
            number = entry.served.version.number
            model = models.setdefault(ref.name, {"name": ref.name, "aliases": {}, "versions": []})
            model["versions"] = sorted({*model["versions"], number})
            model["aliases"] |= {ref.alias: number} if ref.alias else {}
        return list(models.values())

    async def get(self, ref: Ref) -> CacheEntry:
        entry = self.entries.get(ref) or self._by_number(ref) or await self._wait_for(ref)
        entry.used = time.monotonic()
        return entry

    def canary_entry(self, name: str, canary: Canary) -> CacheEntry | None:
        """The canary, if that very version is loaded: the alias may still hold an earlier one."""
        entry = self.entries.get(Ref(name, CANARY))
        return entry if entry and entry.served.version.number == canary.version else None

    def _by_number(self, ref: Ref) -> CacheEntry | None:
        for entry in () if ref.alias else list(self.entries.values()):
            if (entry.ref.name, entry.served.version.number) == (ref.name, ref.version):
                return entry
        return None

    async def _wait_for(self, ref: Ref) -> CacheEntry:
        deadline = time.monotonic() + LOAD_SECONDS
        while not self.started:  # the watcher is finding out whether the registry is there
            if time.monotonic() > deadline:
                raise HttpError(503, "models are loading")
            await asyncio.sleep(0.01)
            if entry := self.entries.get(ref):
                return entry
        if self.registry_is_down and self.disk.note(ref) is None:
            raise _unreachable()
        if (load := self.refresh(ref)) is None:
            raise overloaded()
        if not await _finishes(load.resolved, ANSWER_SECONDS):
            raise _unreachable()
        if not await _finishes(load.done, LOAD_SECONDS):
            raise HttpError(503, f"{ref} is still loading")
        if isinstance(outcome := load.done.result(), PetError):
            raise outcome.with_traceback(None)
        return outcome

    def refresh(self, ref: Ref, from_disk: bool = False) -> Load | None:
        """Start to point `ref` at what the registry says, unless that is under way."""
        with self._lock:
            if ref not in self.loads and len(self.loads) < MAX_PENDING:
                self.loads[ref] = load = Load()
                # A daemon, so that a registry that hangs cannot hold up a shutdown.
                threading.Thread(target=self._run, args=(ref, load, from_disk), daemon=True).start()
            return self.loads.get(ref)

    def _run(self, ref: Ref, load: Load, from_disk: bool) -> None:
        outcome: CacheEntry | PetError
        try:
            outcome = self._bind(ref, load, from_disk or self.registry_is_down)
        except PetError as error:
            outcome = error
        except Exception as error:
            log("load_crashed", ERROR, ref=str(ref), trace=trace(error))
            outcome = HttpError(503, f"{ref} could not be loaded")
        with self._lock:
            del self.loads[ref]
        if not load.resolved.done():
            load.resolved.set_result(None)
        load.done.set_result(outcome)

    def _bind(self, ref: Ref, load: Load, from_disk: bool) -> CacheEntry:
        try:
            version = None if from_disk else resolve(self.store, ref)
        except NotFoundError:
            self.drop(ref)
            raise
        except UnavailableError:
            version = None
        load.resolved.set_result(None)
        if version is None:
            return self._last_good(ref, _unreachable())
        try:
            served = self._serve(version, may_fetch=True)
        except PetError as error:
            entry = self._last_good(ref, error)
            entry.failure = self._failures.get(version.identity)
            entry.confirmed = time.time()
            return entry
        self.disk.remember(ref, version)
        return self._publish(CacheEntry(ref, served, time.time()))

    def _last_good(self, ref: Ref, otherwise: PetError) -> CacheEntry:
        if entry := self.entries.get(ref):
            return entry
        if (note := self.disk.note(ref)) is None:
            raise otherwise
        try:
            served = self._serve(note.version, may_fetch=False)
        except PetError:
            raise otherwise from None
        return self._publish(CacheEntry(ref, served, note.confirmed))

    def _serve(self, version: Version, may_fetch: bool) -> ServedModel:
        failure = self._failures.get(version.identity)
        if failure and time.monotonic() - failure.at < RETRY_SECONDS:
            raise failure.kind(failure.message)
        with self._loading, memory.outside_the_heap():
            for entry in list(self.entries.values()):
                if entry.served.identity == version.identity:
                    return entry.served
            try:
                with self.disk.open(version, may_fetch) as (loaded, folder):
                    return ServedModel(loaded, folder)
            except Exception as error:
                kind = NotFoundError if isinstance(error, NotFoundError) else ModelFileError
                cause = redacted(error)
                if not isinstance(error, PetError | OSError | MemoryError):
                    log("load_crashed", ERROR, version=str(version), trace=trace(error))
                    cause = "a fault in the service"
                failure = Failure(version, f"{version} does not load: {cause}", kind)
                if may_fetch:
                    self._note_failure(failure)
                raise kind(failure.message) from None

    def _note_failure(self, failure: Failure) -> None:
        version = failure.version
        with self._lock:
            earlier = self._failures.pop(version.identity, None)
            self._failures[version.identity] = failure
            if len(self._failures) > MAX_PENDING:
                del self._failures[next(iter(self._failures))]
        self.metrics.count_reload_failure(version.name)
        if earlier is None or earlier.message != failure.message:
            fields = {"model": version.name, "version": version.number, "error": failure.message}
            log("reload_failed", ERROR, **fields)

    def _publish(self, entry: CacheEntry) -> CacheEntry:
        with self._lock:
            before = self.entries.get(entry.ref)
            entry.used = before.used if before else time.monotonic()
            self.entries[entry.ref] = entry
            self._evict(keep=entry)
        served = entry.served
        log("serving", ref=str(entry.ref), **served.head, checksum=served.model.checksum)
        return entry

    def is_full(self) -> bool:
        entries = list(self.entries.values())
        held = sum({e.served.identity: e.served.size for e in entries}.values())
        return len(entries) > self.settings.cache_models or held > self.settings.cache_bytes

    def _evict(self, keep: CacheEntry) -> None:
        """Make room. Champions go last, so that browsing old versions cannot push one out.

        A canary is loaded unasked, so it gives way itself before a champion or another canary.
        """
        order = sorted(self.entries.values(), key=lambda e: (-e.ref.precedence, e.used))
        is_canary = keep.ref.alias == CANARY
        for entry in order:
            if entry is keep or not self.is_full():
                continue
            if is_canary and entry.ref.precedence <= keep.ref.precedence:
                del self.entries[keep.ref]
                self.crowded_out[keep.ref] = time.monotonic()
                return
            del self.entries[entry.ref]

    def drop(self, ref: Ref) -> None:
        self.disk.forget(ref)
        with self._lock:
            was_served = self.entries.pop(ref, None) is not None
        if was_served:
            log("withdrawn", ref=str(ref))
