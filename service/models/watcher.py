"""Following the registry, on threads of its own."""

import random
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from logging import ERROR, WARNING
from typing import Any

from pet.errors import PetError
from registry.artifact import Version
from registry.errors import NotFoundError, ThrottledError, UnavailableError
from registry.ledger import Ledger
from registry.loading import is_pet
from registry.lookup import has_alias, list_models, resolve
from registry.refs import CANARY, CHAMPION, Ref
from registry.stamps import Stamps
from service.errors import NotReadyError
from service.logs import log, trace
from service.metrics import GaugeReading
from service.models import memory
from service.models.cache import ANSWER_SECONDS, ModelCache
from service.models.entry import CacheEntry

SWEEP_SECONDS = 60  # a poll looks up one name that has gone this long, though its stamp is the same
NOTE_SECONDS = 10  # between two confirmations of the notes on disk
POLL_SHARE = 0.05  # of the time that reading the stamps may take,
SLOWEST_POLL_SECONDS = 3.0  # if a move is still followed in time
MAX_BACKOFF_SECONDS = 60.0
CROWDED_SECONDS = 60  # between attempts to load a canary that found no room
LIST_SECONDS = 3.0
LIST_SHARE = 0.01  # of the time, at most: a large registry is listed less often
FIRST_CHAMPION_LIST_SHARE = 0.1  # `/invocations` has no model until a list shows one
FIRST_CONTACT_SECONDS = 5.0
CANARY_SECONDS = 10.0  # that canaries may delay readiness


class Watcher:
    """The registry's follower. `start` repeats its steps: `poll`, `preload` and `supervise`."""

    def __init__(self, cache: ModelCache) -> None:
        self.cache = cache
        self.store = cache.store
        self.period = cache.settings.poll_seconds
        self.catalogue: list[dict[str, Any]] | None = None
        self.stopped = threading.Event()
        self._stamps = Stamps(cache.store)
        self._pause = self.period  # before the next poll
        self._backoff = 0.0
        self._notes_due = 0.0
        self._list_due = 0.0
        self._is_pet: dict[str, bool] = {}
        self._preloaded: set[tuple[Ref, int]] = set()
        self._disk_trouble: str | None = None
        self._asking_since: float | None = None
        self._answered = threading.Event()

    def start(self) -> None:
        for step in self.poll, self._preload_if_due, self.supervise, memory.release_freed:
            threading.Thread(target=self._repeat, args=(step,), daemon=True).start()

    def _repeat(self, step: Callable[[], None]) -> None:
        while not self.stopped.is_set():
            try:
                step()
            except Exception as error:
                log("watcher_crashed", ERROR, trace=trace(error))
            self.stopped.wait(self._pause if step == self.poll else 0.25)

    def _backed_off(self) -> float:
        """A pause that doubles while the registry asks for fewer requests. Its length varies, so
        that replicas do not all come back at once."""
        self._backoff = min(2 * max(self._backoff, self.period, 1), MAX_BACKOFF_SECONDS)
        return self._backoff * random.uniform(0.75, 1)

    def _set_down(self, cause: str | None) -> None:
        if self.cache.registry_is_down != bool(cause):
            self.cache.registry_is_down = bool(cause)
            log("registry_down", ERROR, error=cause) if cause else log("registry_back")

    @contextmanager
    def _timed(self) -> Iterator[None]:
        """A call to the registry, which `supervise` times."""
        self._asking_since = time.monotonic()
        try:
            yield
        finally:
            self._asking_since = None

    @contextmanager
    def _asking(self) -> Iterator[None]:
        """One that shows the registry to be up, if it succeeds."""
        with self._timed():
            yield
        self._set_down(None)

    def supervise(self) -> None:
        """Notice a silent registry, as its driver can wait for ever, and publish the gauges."""
        cache = self.cache
        since = self._asking_since
        patience = ANSWER_SECONDS if cache.started else FIRST_CONTACT_SECONDS
        if since is not None and time.monotonic() - since > patience:
            self._set_down("the registry does not answer")
        if cache.registry_is_down and not cache.started:
            self._load_all(note.ref for note in cache.disk.notes())
            cache.started = True
        cache.metrics.set_gauges(list(self._readings()))

    def _readings(self) -> Iterator[GaugeReading]:
        cache = self.cache
        yield "registry_up", [], not cache.registry_is_down
        yield "cache_writable", [], not cache.disk.trouble
        for entry in cache.loaded():
            name = entry.ref.name
            if alias := entry.ref.alias:
                yield "live_version", [name, alias], entry.served.version.number
                yield "seconds_since_confirmed", [name, alias], time.time() - entry.confirmed
                yield "reload_failing", [name, alias], bool(entry.failure)
            if canary := entry.canary:
                yield "canary_share", [name], canary.share
                yield "canary_loaded", [name], bool(cache.canary_of(entry))

    def poll(self) -> None:
        """Ask where each loaded name points, and start loading those that have moved."""
        self.cache.disk.create()
        if (trouble := self.cache.disk.trouble) != self._disk_trouble:
            log("cache_unwritable", WARNING, error=trouble) if trouble else log("cache_writable")
            self._disk_trouble = trouble
        self._pause = self.period
        try:
            for entry, stamp in self._due():
                self._try_to_check(entry, stamp)
            if not self.cache.entries:
                self._ask_anything()
            self._answered.set()
            self._backoff /= 2
        except UnavailableError as error:
            self._set_down(str(error))
            self._list_due = 0.0
            if isinstance(error, ThrottledError):
                self._pause = self._backed_off()

    def _due(self) -> list[tuple[CacheEntry, object]]:
        """The entries to look up, with their models' stamps. The rest are confirmed by theirs."""
        if not (entries := self.cache.loaded()):
            return []
        started = time.monotonic()
        confirmed = time.time()
        stamps = {}
        try:
            with self._timed():
                stamps = self._stamps.read({entry.ref.name for entry in entries})
            if stamps:
                self._set_down(None)
        except ThrottledError:
            raise
        except UnavailableError:
            pass  # a user who may not search can still look names up
        affordable = (time.monotonic() - started) / POLL_SHARE
        self._pause = max(self.period, min(affordable, SLOWEST_POLL_SECONDS * min(self.period, 1)))
        if are_notes_due := started >= self._notes_due:
            self._notes_due = started + NOTE_SECONDS
        oldest = min(entries, key=lambda entry: entry.polled)
        if started - oldest.polled > SWEEP_SECONDS:
            oldest.stamp = None
        due = []
        for entry in entries:
            stamp = stamps.get(entry.ref.name)
            lacks_canary = entry.canary and not self.cache.canary_of(entry)
            if stamp is None or stamp != entry.stamp or lacks_canary:
                due.append((entry, stamp))
                continue
            entry.confirmed = confirmed
            if are_notes_due:
                self.cache.disk.confirm(entry.ref)
        # Those known to have changed go first, and so never wait for a start's first round.
        return sorted(due, key=lambda each: each[0].stamp is None)

    def _try_to_check(self, entry: CacheEntry, stamp: object) -> None:
        entry.stamp = None
        entry.polled = time.monotonic()
        try:
            if self._check(entry):
                entry.stamp = stamp
            entry.is_troubled = False
        except ThrottledError:
            raise
        except Exception as error:
            self._ask_anything()  # if the registry answers, the trouble is this name's own
            if not entry.is_troubled:
                entry.is_troubled = True
                cause = str(error) if isinstance(error, PetError) else trace(error)
                log("poll_failed", ERROR, ref=str(entry.ref), error=cause)

    def _ask_anything(self) -> None:
        with self._asking(), self.store.client() as client:
            client.search_registered_models(max_results=1)

    def _check(self, entry: CacheEntry) -> bool:
        """Look a name up, and return whether all that it points to is loaded."""
        ref = entry.ref
        version = None
        with self._asking(), suppress(NotFoundError):
            version = resolve(self.store, ref)
        if version is None:
            self.cache.drop(ref)
            return False
        if is_loaded := version.identity == entry.served.identity:
            entry.confirmed = time.time()
            entry.failure = None
            self.cache.disk.remember(ref, version, entry.canary)
        else:
            self.cache.refresh(ref)  # which confirms the name once it has the outcome
        if ref.alias == CHAMPION:
            with self._asking():
                self._follow_canary(entry)
        return is_loaded

    def _follow_canary(self, champion: CacheEntry) -> None:
        """Read the share that a champion gives up. The canary then loads as any alias does."""
        cache = self.cache
        name = champion.ref.name
        canary = Ledger(self.store, name).canary() if has_alias(self.store, name, CANARY) else None
        if canary != champion.canary:
            champion.canary = canary
            if note := cache.disk.note(champion.ref):
                cache.disk.remember(note.ref, note.version, canary)
            share = canary.share if canary else 0
            log("canary", model=name, version=canary and canary.version, share=share)
        ref = Ref(name, CANARY)
        crowded = cache.crowded_out.get(ref)
        is_due = crowded is None or time.monotonic() - crowded > CROWDED_SECONDS
        if canary and is_due and not cache.canary_of(champion):
            cache.refresh(ref)

    def _is_ours(self, version: Version) -> bool:
        if version.identity not in self._is_pet:
            with suppress(UnavailableError):  # one model that is closed to us must not end the list
                self._is_pet[version.identity] = is_pet(self.store, version)
        return self._is_pet.get(version.identity, False)

    def read_catalogue(self) -> list[dict[str, Any]]:
        self.catalogue = list_models(self.store, self._is_ours)
        return self.catalogue

    def _champions(self) -> set[str]:
        """The models that have one. A loaded champion may be newer than the last list."""
        listed = {model["name"] for model in self.catalogue or () if CHAMPION in model["aliases"]}
        return listed | {ref.name for ref in list(self.cache.entries) if ref.alias == CHAMPION}

    def default_ref(self, sees: Callable[[str], bool]) -> Ref:
        """The model of plain `/invocations`: the one in the settings, or the only champion that
        the caller `sees`."""
        if given := self.cache.settings.default_model:
            refs = [Ref.parse(given)]
        elif self.cache.started:
            refs = [Ref(name, is_bare=True) for name in self._champions()]
        else:
            raise NotReadyError("models are loading")
        if len(seen := [ref for ref in refs if sees(ref.name)]) != 1:
            raise NotFoundError("use /v1/models/NAME/invocations, or set PET_DEFAULT_MODEL")
        return seen[0]

    def _preload_if_due(self) -> None:
        is_due = self._answered.wait(5) and time.monotonic() >= self._list_due
        if is_due and not self.cache.registry_is_down:
            self.preload()

    def preload(self) -> None:
        """Load each model's champion, or else its newest version, before it is asked for."""
        cache = self.cache
        started = time.monotonic()
        self._list_due = started + self.period
        try:
            models = self.read_catalogue()
        except UnavailableError as error:
            log("listing_failed", WARNING, error=str(error))
            if isinstance(error, ThrottledError):
                self._list_due = time.monotonic() + MAX_BACKOFF_SECONDS
            cache.started = True
            return
        share = LIST_SHARE if self._champions() else FIRST_CHAMPION_LIST_SHARE
        pause = max(LIST_SECONDS, (time.monotonic() - started) / share)
        known = set()
        wanted = set()
        for model in models:
            name = model["name"]
            known |= {Ref(name, alias) for alias in model["aliases"]}
            known |= {Ref.of_version(name, number) for number in model["versions"]}
            if number := model["aliases"].get(CHAMPION):
                wanted.add((Ref(name), number))
            elif not cache.entries:
                wanted.add((Ref.of_version(name, model["versions"][-1]), 0))
        for note in cache.disk.notes():
            if note.ref not in known and note.ref not in cache.entries:
                cache.disk.forget(note.ref)
        fresh = wanted - self._preloaded if cache.entries else wanted
        self._load_all(sorted((ref for ref, _ in fresh), key=str))
        if not cache.started:  # before it is ready, so that all replicas route a key alike
            for entry in cache.loaded():
                if entry.ref.alias == CHAMPION and Ref(entry.ref.name, CANARY) in known:
                    with suppress(PetError):  # the next poll reports it
                        self._follow_canary(entry)
            wait(list(cache.loads.values()), CANARY_SECONDS)
        self._preloaded = wanted
        cache.started = True
        if cache.entries:
            self._list_due = time.monotonic() + pause

    def _load_all(self, refs: Iterable[Ref]) -> None:
        cache = self.cache
        room = cache.settings.cache_models - len(cache.entries)
        new = [ref for ref in refs if ref not in cache.entries]
        for ref in sorted(new, key=lambda ref: ref.precedence)[:room]:
            if load := cache.refresh(ref):
                wait([load], timeout=120)
