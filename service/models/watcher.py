"""Following the registry, on threads of its own."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from logging import ERROR, WARNING
from typing import Any

from pet.errors import PetError
from registry.artifact import Version
from registry.errors import NotFoundError, UnavailableError
from registry.ledger import Ledger
from registry.loading import is_pet
from registry.lookup import list_models, resolve
from registry.refs import CANARY, CHAMPION, Ref
from service.errors import HttpError
from service.logs import log, trace
from service.models import memory
from service.models.cache import ANSWER_SECONDS, Load, ModelCache
from service.models.entry import CacheEntry

IDLE_SECONDS = 60  # a name unused for this long is polled at half the rate
CROWDED_SECONDS = 60  # between attempts to load a canary that found no room
LIST_SECONDS = 3.0
LIST_SHARE = 0.01  # of the time, at most: a large registry is listed less often
FIRST_CHAMPION_LIST_SHARE = 0.1  # `/invocations` has no model until a list shows one
FIRST_CONTACT_SECONDS = 5.0
CANARY_SECONDS = 10.0  # that a canary may delay readiness


class Watcher:
    """The registry's follower. `start` repeats its steps: `poll`, `preload` and `supervise`."""

    def __init__(self, cache: ModelCache) -> None:
        self.cache = cache
        self.store = cache.store
        self.period = cache.settings.poll_seconds
        self.catalogue: list[dict[str, Any]] | None = None
        self._list_due = 0.0
        self._is_pet: dict[str, bool] = {}
        self._preloaded: set[tuple[Ref, int]] = set()
        self._troubled: set[Ref] = set()
        self._disk_trouble: str | None = None
        self._asking_since: float | None = None
        self._answered = threading.Event()
        self._stopped = threading.Event()

    def start(self) -> None:
        frequent = self._preload_if_due, self.supervise, memory.release_freed
        for step, period in [(self.poll, self.period), *((step, 0.25) for step in frequent)]:
            threading.Thread(target=self._repeat, args=(step, period), daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _repeat(self, step: Callable[[], None], period: float) -> None:
        while not self._stopped.is_set():
            try:
                step()
            except Exception as error:
                log("watcher_crashed", ERROR, trace=trace(error))
            self._stopped.wait(period)

    def _set_down(self, cause: str | None) -> None:
        if self.cache.registry_is_down != bool(cause):
            self.cache.registry_is_down = bool(cause)
            log("registry_down", ERROR, error=cause) if cause else log("registry_back")

    @contextmanager
    def _asking(self) -> Iterator[None]:
        self._asking_since = time.monotonic()
        try:
            yield
        finally:
            self._asking_since = None

    def supervise(self) -> None:
        """Notice a silent registry, as its driver can wait for ever, and publish the gauges."""
        cache = self.cache
        since = self._asking_since
        patience = ANSWER_SECONDS if cache.started else FIRST_CONTACT_SECONDS
        if since is not None and time.monotonic() - since > patience:
            self._set_down("the registry does not answer")
        if cache.registry_is_down and not cache.started:
            notes = cache.disk.notes()
            for ref, version, _ in notes:
                canary = cache.disk.canary(ref.name) if ref.alias == CHAMPION else None
                if canary and canary.champion == version.number:
                    cache.canaries[ref.name] = canary
            self._load_all([note.ref for note in notes], from_disk=True)
            cache.started = True
        names = [
            (ref.name, ref.alias, e.served.version.number, e.confirmed, int(bool(e.failure)))
            for ref, e in cache.entries.copy().items()
            if ref.alias
        ]
        canaries = [
            (name, canary.share, int(cache.canary_entry(name, canary) is not None))
            for name, canary in cache.canaries.copy().items()
            if Ref(name) in cache.entries
        ]
        metrics = cache.metrics
        metrics.share_state(names, canaries, not cache.registry_is_down, not cache.disk.trouble)
        metrics.flush()

    def poll(self) -> None:
        """Ask where each loaded name points, and start loading those that have moved."""
        self._check_disk()
        try:
            for entry in list(self.cache.entries.values()):
                try:
                    self._check(entry)
                except Exception as error:
                    self._ask_anything()  # if the registry answers, the trouble is this name's own
                    self._note_trouble(entry.ref, error)
            if not self.cache.entries:
                self._ask_anything()
            self._answered.set()
        except UnavailableError as error:
            self._set_down(str(error))
            self._list_due = 0.0

    def _ask_anything(self) -> None:
        with self._asking(), self.store.client() as client:
            client.search_registered_models(max_results=1)
        self._set_down(None)

    def _note_trouble(self, ref: Ref, error: Exception) -> None:
        if ref not in self._troubled:
            self._troubled.add(ref)
            cause = str(error) if isinstance(error, PetError) else trace(error)
            log("poll_failed", ERROR, ref=str(ref), error=cause)

    def _check_disk(self) -> None:
        self.cache.disk.create()
        if (trouble := self.cache.disk.trouble) != self._disk_trouble:
            log("cache_unwritable", WARNING, error=trouble) if trouble else log("cache_writable")
            self._disk_trouble = trouble

    def _check(self, entry: CacheEntry) -> None:
        ref = entry.ref
        now = time.monotonic()
        if now - entry.used > IDLE_SECONDS and now - entry.polled < 2 * self.period:
            return
        entry.polled = now
        try:
            with self._asking():
                version = resolve(self.store, ref)
        except NotFoundError:
            self._set_down(None)
            self.cache.drop(ref)
            return
        self._set_down(None)
        if version.identity != entry.served.identity:
            self.cache.refresh(ref)  # which confirms the name once it has the outcome
        else:
            entry.confirmed = time.time()
            entry.failure = None
            self.cache.disk.confirm(ref, version)
        if ref.alias == CHAMPION:
            with self._asking():
                self._follow_canary(ref.name)
        self._troubled.discard(ref)

    def _follow_canary(self, name: str) -> Load | None:
        """Read a model's canary, and start to load it if need be."""
        cache = self.cache
        ref = Ref(name, CANARY)
        canary = Ledger(self.store, name).canary()
        if canary != cache.canaries.get(name):
            version, share = (canary.version, canary.share) if canary else (None, 0)
            log("canary", model=name, version=version, share=share)
        if canary:
            cache.canaries[name] = canary
        else:
            cache.canaries.pop(name, None)
        cache.disk.remember_canary(name, canary)
        if canary is None or cache.canary_entry(name, canary):
            return None
        is_due = time.monotonic() - cache.crowded_out.get(ref, -math.inf) > CROWDED_SECONDS
        return cache.refresh(ref) if is_due else None

    def _is_ours(self, version: Version) -> bool:
        if version.identity not in self._is_pet:
            with suppress(UnavailableError):  # one model that is closed to us must not end the list
                self._is_pet[version.identity] = is_pet(self.store, version)
        return self._is_pet.get(version.identity, False)

    def read_catalogue(self) -> list[dict[str, Any]]:
        self.catalogue = list_models(self.store, self._is_ours)
        return self.catalogue

    def champions(self) -> set[str]:
        """The models that have one. A loaded champion may be newer than the last list."""
        listed = {model["name"] for model in self.catalogue or () if CHAMPION in model["aliases"]}
        return listed | {ref.name for ref in list(self.cache.entries) if ref.alias == CHAMPION}

    def default_ref(self) -> Ref:
        """The model of plain `/invocations`: the one in the settings, or the only champion."""
        if given := self.cache.settings.default_model:
            return Ref.parse(given)
        if not self.cache.started:
            raise HttpError(503, "models are loading")
        if len(names := self.champions()) != 1:
            raise NotFoundError("use /v1/models/NAME/invocations, or set PET_DEFAULT_MODEL")
        return Ref(names.pop(), is_bare=True)

    def _preload_if_due(self) -> None:
        is_due = self._answered.wait(5) and time.monotonic() >= self._list_due
        if is_due and not self.cache.registry_is_down:
            self.preload()

    def preload(self) -> None:
        """Load each model's champion, or else its newest version, before it is asked for."""
        started = time.monotonic()
        self._list_due = started + self.period
        try:
            models = self.read_catalogue()
        except UnavailableError as error:
            log("listing_failed", WARNING, error=str(error))
            self.cache.started = True
            return
        share = LIST_SHARE if self.champions() else FIRST_CHAMPION_LIST_SHARE
        pause = max(LIST_SECONDS, (time.monotonic() - started) / share)
        known = {model["name"]: model for model in models}
        for note in self.cache.disk.notes():
            model = known.get(note.ref.name)
            is_gone = model is None or note.ref.alias not in (None, *model["aliases"])
            is_gone = is_gone or note.ref.version not in (None, *known[note.ref.name]["versions"])
            if is_gone and note.ref not in self.cache.entries:
                self.cache.disk.forget(note.ref)
        wanted = set()
        for name, model in known.items():
            if number := model["aliases"].get(CHAMPION):
                wanted.add((Ref(name), number))
            elif not self.cache.entries:
                wanted.add((Ref.of_version(name, model["versions"][-1]), 0))
        fresh = wanted - self._preloaded if self.cache.entries else wanted
        self._load_all(sorted((ref for ref, _ in fresh), key=str))
        if not self.cache.started:
            self._load_canaries([name for name in known if CANARY in known[name]["aliases"]])
        self._preloaded = wanted
        self.cache.started = True
        if self.cache.entries:
            self._list_due = time.monotonic() + pause

    def _load_all(self, refs: list[Ref], from_disk: bool = False) -> None:
        cache = self.cache
        room = cache.settings.cache_models - len(cache.entries)
        new = [ref for ref in refs if ref not in cache.entries]
        for ref in sorted(new, key=lambda ref: ref.precedence)[:room]:
            if load := cache.refresh(ref, from_disk):
                wait([load.done], timeout=120)

    def _load_canaries(self, names: list[str]) -> None:
        """Before it is ready, so that a new replica routes a key as the others do."""
        for name in names:
            with suppress(PetError):  # the next poll reports it
                if Ref(name) in self.cache.entries and (load := self._follow_canary(name)):
                    wait([load.done], timeout=CANARY_SECONDS)
