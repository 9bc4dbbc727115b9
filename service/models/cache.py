"""The models in memory. A request for a loaded one reads a dictionary, and nothing else."""

import asyncio
import random
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from hashlib import sha256
from logging import ERROR

from pet.errors import ModelFileError, PetError
from registry.artifact import Version
from registry.disk_cache import DiskCache
from registry.errors import NotFoundError, UnavailableError, redacted
from registry.lookup import resolve
from registry.refs import CANARY, Ref
from registry.store import Store
from service.errors import OVERLOADED, NotReadyError
from service.logs import log, trace
from service.metrics import Metrics
from service.models import memory
from service.models.entry import CacheEntry, Failure, ServedModel
from service.settings import Settings

MAX_PENDING = 64
ANSWER_SECONDS = 2.0  # a registry that takes longer counts as down
LOAD_SECONDS = 60.0
RETRY_SECONDS = 5.0
UNREACHABLE = "the registry does not answer, and this model is not loaded"


def position(name: str, version: int, key: bytes) -> float:
    """A key's place in [0, 1). A canary takes those below its share, so a larger one keeps them.

    Replicas of different releases must agree on it. The version is part of it so that the same
    callers are not the first to try every canary.
    """
    digest = sha256(f"{name}\n{version}\n".encode() + key).digest()
    return int.from_bytes(digest[:6]) / 2**48


async def _await(condition: Callable[[], object], seconds: float, otherwise: str) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise NotReadyError(otherwise)
        await asyncio.sleep(0.01)


class Load(Future[CacheEntry]):
    """A load under way: first the name is resolved, then its version is opened."""

    is_resolved = False


class ModelCache:
    """The loaded version for each name, within the limits on their number and size."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self.store = store
        self.settings = settings
        self.metrics = Metrics()
        self.disk = DiskCache(store, settings.cache_dir, settings.cache_models, settings.disk_bytes)
        self.entries: dict[Ref, CacheEntry] = {}
        self.crowded_out: dict[Ref, float] = {}  # when a canary last found no room
        self.registry_is_down = False
        self.started = False  # once the first models are loaded, or there prove to be none
        self.loads: dict[Ref, Load] = {}
        self._failures: dict[str, Failure] = {}
        self._lock = threading.Lock()
        self._loading = threading.Semaphore(2)

    def loaded(self) -> list[CacheEntry]:
        """The entries, in a list that other threads do not change."""
        return list(self.entries.values())

    async def get(self, ref: Ref) -> CacheEntry:
        entry = self._find(ref) or await self._wait_for(ref)
        entry.used = time.monotonic()
        return entry

    def canary_of(self, champion: CacheEntry) -> CacheEntry | None:
        """The canary, if that very version is loaded: the alias may still hold an earlier one."""
        entry = self.entries.get(Ref(champion.ref.name, CANARY))
        canary = champion.canary
        return entry if entry and canary and entry.served.version.number == canary.version else None

    def route(self, named: CacheEntry, ref: Ref, key: bytes | None) -> CacheEntry:
        """The entry that scores. It never waits for a canary: the champion stands in."""
        canary = named.canary
        if not (canary and ref.is_bare):
            return named
        if (position(ref.name, canary.version, key) if key else random.random()) >= canary.share:
            return named
        if entry := self.canary_of(named):
            entry.used = named.used
            return entry
        self.metrics.count("canary_fallbacks", ref.name)
        return named

    def _find(self, ref: Ref) -> CacheEntry | None:
        """A version that is named by its number may be loaded under an alias."""
        found = self.entries.get(ref)
        if found or ref.alias:
            return found
        named = (entry for entry in self.loaded() if entry.ref.name == ref.name)
        return next((entry for entry in named if entry.served.version.number == ref.version), None)

    async def _wait_for(self, ref: Ref) -> CacheEntry:
        await _await(lambda: self.started or self._find(ref), LOAD_SECONDS, "models are loading")
        if entry := self._find(ref):
            return entry
        if self.registry_is_down and self.disk.note(ref) is None:
            raise NotReadyError(UNREACHABLE)
        load = self.refresh(ref)
        if load is None:
            raise NotReadyError(OVERLOADED)
        await _await(lambda: load.is_resolved or load.done(), ANSWER_SECONDS, UNREACHABLE)
        await _await(load.done, LOAD_SECONDS, f"{ref} is still loading")
        return load.result()

    def refresh(self, ref: Ref) -> Load | None:
        """Start to point `ref` at what the registry says, unless that is under way."""
        with self._lock:
            if ref not in self.loads and len(self.loads) < MAX_PENDING:
                self.loads[ref] = load = Load()
                # A daemon, so that a registry that hangs cannot hold up a shutdown.
                threading.Thread(target=self._run, args=(ref, load), daemon=True).start()
            return self.loads.get(ref)

    def _run(self, ref: Ref, load: Load) -> None:
        try:
            try:
                entry = self._bind(ref, load)
            finally:
                with self._lock:
                    del self.loads[ref]
            load.set_result(entry)
        except PetError as error:
            load.set_exception(error)
        except Exception as error:
            log("load_crashed", ERROR, ref=str(ref), trace=trace(error))
            load.set_exception(NotReadyError(f"{ref} could not be loaded"))

    def _bind(self, ref: Ref, load: Load) -> CacheEntry:
        try:
            version = None if self.registry_is_down else resolve(self.store, ref)
        except NotFoundError:
            self.drop(ref)
            raise
        except UnavailableError:
            version = None
        load.is_resolved = True
        if version is None:
            return self._last_good(ref, NotReadyError(UNREACHABLE))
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
        return self._publish(CacheEntry(ref, served, note.confirmed, note.canary))

    def _serve(self, version: Version, may_fetch: bool) -> ServedModel:
        failure = self._failures.get(version.identity)
        if failure and time.monotonic() - failure.at < RETRY_SECONDS:
            raise failure.kind(failure.message)
        with self._loading, memory.outside_the_heap():
            for entry in self.loaded():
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
                message = f"{version} does not load: {cause}"
        if may_fetch:
            with self._lock:
                earlier = self._failures.pop(version.identity, None)
                self._failures[version.identity] = Failure(version, message, kind, time.monotonic())
                if len(self._failures) > MAX_PENDING:
                    del self._failures[next(iter(self._failures))]
            self.metrics.count("reload_failures", version.name)
            if earlier is None or earlier.message != message:
                log(
                    "reload_failed",
                    ERROR,
                    model=version.name,
                    version=version.number,
                    error=message,
                )
        raise kind(message)

    def _publish(self, entry: CacheEntry) -> CacheEntry:
        with self._lock:
            before = self.entries.get(entry.ref)
            entry.used = before.used if before else time.monotonic()
            self.entries[entry.ref] = entry
            self._evict(keep=entry)
        served = entry.served
        log("serving", ref=str(entry.ref), **served.head, checksum=served.model.checksum)
        return entry

    def _is_full(self) -> bool:
        held = sum(served.size for served in {entry.served for entry in self.loaded()})
        return len(self.entries) > self.settings.cache_models or held > self.settings.cache_bytes

    def _evict(self, keep: CacheEntry) -> None:
        """Make room. Champions go last, so that browsing old versions cannot push one out.

        A canary is loaded unasked, so it gives way itself before a champion or another canary.
        """
        for entry in sorted(self.loaded(), key=lambda each: (-each.ref.precedence, each.used)):
            if entry is keep or not self._is_full():
                continue
            if keep.ref.alias == CANARY and entry.ref.precedence <= keep.ref.precedence:
                del self.entries[keep.ref]
                self.crowded_out[keep.ref] = time.monotonic()
                return
            del self.entries[entry.ref]

    def drop(self, ref: Ref) -> None:
        self.disk.forget(ref)
        with self._lock:
            if self.entries.pop(ref, None):
                log("withdrawn", ref=str(ref))
