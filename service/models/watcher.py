"""Following the registry, on threads of its own."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from typing import Any

from registry.artifact import Version
from registry.errors import NotFoundError, UnavailableError
from registry.loading import is_pet
from registry.lookup import list_models, resolve
from registry.refs import CHAMPION, Ref
from service.logs import log, trace
from service.models import memory
from service.models.cache import ANSWER_SECONDS, ModelCache
from service.models.entry import CacheEntry

IDLE_SECONDS = 60  # a name unused for this long is polled at half the rate
LIST_SECONDS = 3.0
LIST_SHARE = 0.01  # of the time, at most: a large registry is listed less often
FIRST_CHAMPION_LIST_SHARE = 0.1  # `/invocations` has no model until a list shows one
FIRST_CONTACT_SECONDS = 5.0


class Watcher:
    def __init__(self, live: ModelCache) -> None:
        self.live, self.store, self.period = live, live.store, live.settings.poll_seconds
        self.catalogue: list[dict[str, Any]] | None = None
        self._list_due = 0.0
        self._is_pet: dict[str, bool] = {}
        self._preloaded: set[tuple[Ref, int]] = set()
        self._asking_since: float | None = None
        self._answered, self._stopped = threading.Event(), threading.Event()

    def start(self) -> None:
        frequent = self._list, self._supervise, memory.release_freed
        for step, period in [(self._poll, self.period), *((step, 0.25) for step in frequent)]:
            threading.Thread(target=self._repeat, args=(step, period), daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _repeat(self, step: Callable[[], None], period: float) -> None:
        while not self._stopped.is_set():
            try:
                step()
            except Exception as error:
                log("watcher_crashed", "error", trace=trace(error))
            self._stopped.wait(period)

    def _set_down(self, cause: str | None) -> None:
        if self.live.registry_is_down != bool(cause):
            self.live.registry_is_down = bool(cause)
            log("registry_down", "error", error=cause) if cause else log("registry_back")

    @contextmanager
    def _asking(self) -> Iterator[None]:
        self._asking_since = time.monotonic()
        try:
            yield
        finally:
            self._asking_since = None

    def _supervise(self) -> None:
        """A database driver can wait for ever, so silence is noticed from another thread."""
        live, since = self.live, self._asking_since
        patience = ANSWER_SECONDS if live.started else FIRST_CONTACT_SECONDS
        if since is not None and time.monotonic() - since > patience:
            self._set_down("the registry does not answer")
        if live.registry_is_down and not live.started:
            self._load_all([note.ref for note in live.disk.notes()], from_disk=True)
            live.started = True
        live.metrics.share_state(list(live.entries.values()), not live.registry_is_down)

    def _poll(self) -> None:
        try:
            for entry in list(self.live.entries.values()):
                self._check(entry)
            if not self.live.entries:
                with self._asking(), self.store.client() as client:
                    client.search_registered_models(max_results=1)
                self._set_down(None)
            self._answered.set()
        except UnavailableError as error:
            self._set_down(str(error))
            self._list_due = 0.0

    def _check(self, entry: CacheEntry) -> None:
        ref, now = entry.ref, time.monotonic()
        if now - entry.used > IDLE_SECONDS and now - entry.polled < 2 * self.period:
            return
        entry.polled = now
        try:
            with self._asking():
                version = resolve(self.store, ref)
        except NotFoundError:
            self._set_down(None)
            self.live.drop(ref)
            return
        self._set_down(None)
        entry.confirmed = time.time()
        self.live.disk.confirm(ref)
        if version.identity == entry.served.identity:
            entry.failure = None
        else:
            self.live.refresh(ref)

    def _is_ours(self, version: Version) -> bool:
        if version.identity not in self._is_pet:
            self._is_pet[version.identity] = is_pet(self.store, version)
        return self._is_pet[version.identity]

    def read_catalogue(self) -> list[dict[str, Any]]:
        self.catalogue = list_models(self.store, self._is_ours)
        return self.catalogue

    def champions(self) -> set[str]:
        """The models that have one. A loaded champion may be newer than the last list."""
        listed = {model["name"] for model in self.catalogue or () if CHAMPION in model["aliases"]}
        return listed | {ref.name for ref in list(self.live.entries) if ref.alias == CHAMPION}

    def _list(self) -> None:
        """Each model's champion, or else its newest version, is loaded before it is asked for."""
        self._answered.wait(5)
        is_due = self._answered.is_set() and time.monotonic() >= self._list_due
        if not is_due or self.live.registry_is_down:
            return
        started = time.monotonic()
        self._list_due = started + self.period
        try:
            models = self.read_catalogue()
        except UnavailableError as error:
            log("listing_failed", "warning", error=str(error))
            self.live.started = True
            return
        share = LIST_SHARE if self.champions() else FIRST_CHAMPION_LIST_SHARE
        pause = max(LIST_SECONDS, (time.monotonic() - started) / share)
        known = {model["name"]: model for model in models}
        for note in self.live.disk.notes():
            model = known.get(note.ref.name)
            is_gone = model is None or note.ref.alias not in (None, *model["aliases"])
            is_gone = is_gone or note.ref.version not in (None, *known[note.ref.name]["versions"])
            if is_gone and note.ref not in self.live.entries:
                self.live.disk.forget(note.ref)
        wanted = set()
        for name, model in known.items():
            if number := model["aliases"].get(CHAMPION):
                wanted.add((Ref(name), number))
            elif not self.live.entries:
                wanted.add((Ref.of_version(name, model["versions"][-1]), 0))
        fresh = wanted - self._preloaded if self.live.entries else wanted
        self._load_all(sorted((ref for ref, _ in fresh), key=str))
        self._preloaded, self.live.started = wanted, True
        if self.live.entries:
            self._list_due = time.monotonic() + pause

    def _load_all(self, refs: list[Ref], from_disk: bool = False) -> None:
        live = self.live
        room = live.settings.cache_models - len(live.entries)
        new = [ref for ref in refs if ref not in live.entries]
        for ref in sorted(new, key=lambda ref: ref.precedence)[:room]:
            if load := live.refresh(ref, from_disk):
                wait([load.done], timeout=120)
