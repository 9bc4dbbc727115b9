"""Who may call, on which models, for what and how often, over any transport."""

import math
import re
import time
from collections.abc import Collection
from fnmatch import translate
from functools import lru_cache
from logging import ERROR, INFO, WARNING
from typing import get_args

from pet.errors import PetError
from pet.scoring.options import DecideOptions, ScoreOptions
from registry.errors import NotFoundError
from registry.refs import Ref
from service.errors import ForbiddenError, NoKeyError, TooOftenError
from service.keys import NamedKey, Right, hashed, read_keys
from service.logs import log
from service.settings import Settings, is_loopback

LOOK_SECONDS = 0.1  # between two looks at whether the keys file has changed
_HOST = re.compile(rb"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d*)?")


class Permit:
    """What a caller may do. Without a named key, it is everything."""

    def __init__(self, key: NamedKey | None = None) -> None:
        self.key = key
        self.name = key.name if key else None
        self.rights = frozenset(key.may if key else get_args(Right))
        self.sees_all = key is None or "*" in key.models
        self.rate = key.rate if key else None
        pattern = re.compile("|".join(map(translate, key.models if key else "*")))
        self._match = lru_cache(256)(pattern.match)
        self._allowance = math.inf  # the requests that it may make at once
        self._counted = time.monotonic()

    def sees(self, model: str) -> bool:
        """Whether a model exists, as far as this caller is told."""
        return self.sees_all or self._match(model) is not None

    def require(self, rights: Collection[Right], what: str = "this") -> None:
        """Refuse a caller that has none of these rights."""
        if self.rights.isdisjoint(rights):
            needed = " or ".join(map(repr, rights))
            raise ForbiddenError(f"the key {self.name!r} lacks the right {needed} for {what}")

    def check(self, ref: Ref, rights: Collection[Right]) -> None:
        """It does not depend on what the registry holds, and so gives nothing away."""
        if not self.sees(ref.name):
            raise NotFoundError(f"there is no model named {ref.name!r}")
        self.require(rights)
        if not ref.is_bare:
            self.require(["choose"], "naming a version or an alias")

    def check_options(self, options: ScoreOptions) -> None:
        if "choose" not in self.rights:
            has_own = isinstance(options, DecideOptions) and (options.costs or options.capacity)
            if has_own or options.priors is not None:
                self.require(["choose"], "its own costs, capacity or priors")

    def count_request(self) -> None:
        """Refuse a request past the key's rate. A second's worth may come at once."""
        if (rate := self.rate) is None:
            return
        now = time.monotonic()
        self._allowance = min(self._allowance + rate * (now - self._counted), max(rate, 1))
        self._counted = now
        if self._allowance < 1:
            said = f"the key {self.name!r} may make {rate:g} requests a second"
            raise TooOftenError(said, math.ceil((1 - self._allowance) / rate))
        self._allowance -= 1


EVERYTHING = Permit()


@lru_cache(256)
def _hash_in(authorization: bytes) -> str:
    """The hash of the key in that header; empty if it has none."""
    scheme, _, given = authorization.partition(b" ")
    return hashed(given.strip()) if scheme.lower() == b"bearer" else ""


class Access:
    """The keys that are valid now. While their file cannot be read, none of its keys is."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.has_keys = bool(settings.api_keys or settings.keys_file)
        self.trouble: str | None = None  # with the keys file
        self._unnamed = {hashed(key.encode()): EVERYTHING for key in settings.api_keys}
        self._permits = self._unnamed
        self._stamp: object = None
        self._look_due = 0.0
        self._is_open_to = lru_cache(64)(self._check_host)

    @property
    def is_degraded(self) -> bool:
        """Whether the keys file cannot be read, or no key at all is valid."""
        return bool(self.trouble) or (self.has_keys and not self._permits)

    def follow_file(self) -> None:
        """Read the keys file again, if it has changed."""
        path = self.settings.keys_file
        if path is None or (now := time.monotonic()) < self._look_due:
            return
        self._look_due = now + LOOK_SECONDS
        try:
            found = path.stat()
            stamp = found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
        except OSError:
            stamp = None
        if stamp and stamp == self._stamp and not self.trouble:
            return
        self._stamp = stamp
        try:
            keys = read_keys(path)
        except PetError as error:
            if self.trouble != str(error):
                log("keys_unreadable", ERROR, error=str(error))
            self.trouble = str(error)
            self._permits = self._unnamed
            return
        self.trouble = None
        self._permits = self._unnamed | {key.sha256: self._permit_of(key) for key in keys}
        log("keys_read", INFO if keys else WARNING, keys=len(keys))

    def _permit_of(self, key: NamedKey) -> Permit:
        """An unchanged key keeps its count of requests."""
        known = self._permits.get(key.sha256)
        return known if known and known.key == key else Permit(key)

    def _check_host(self, header: bytes, address: str) -> bool:
        """Whether a host is served without keys. A web page can point its own name at loopback."""
        found = _HOST.fullmatch(header.lower())
        host = (found[1] or found[2]).decode() if found else ""
        allowed = is_loopback(host) or host in map(str.lower, self.settings.allowed_hosts)
        return self.settings.no_auth or (allowed and is_loopback(address))

    def permit(self, headers: dict[bytes, bytes], address: str, is_public: bool) -> Permit | None:
        """A request's permit, from its headers and the address that it came to. One that
        `is_public`, as a health check is, may have none."""
        if not self.has_keys:
            host = headers.get(b"host", b"")
            page = headers.get(b"origin", host).rpartition(b"/")[2]  # any can post to loopback
            if not (self._is_open_to(host, address) and self._is_open_to(page, address)):
                raise ForbiddenError("without API keys, only local host names are served")
            return EVERYTHING
        self.follow_file()
        if is_public:
            return None
        # The time of a look-up can tell only of hashes, which give no key away.
        if permit := self._permits.get(_hash_in(headers.get(b"authorization", b""))):
            return permit
        raise NoKeyError("send an API key, as 'Authorization: Bearer KEY'")
