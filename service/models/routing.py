"""Which version answers a request: the one that it names, or the canary of a bare name."""

import random
from hashlib import sha256

from registry.refs import Ref
from service.models.cache import ModelCache
from service.models.entry import CacheEntry

ROUTING_KEY = b"pet-routing-key"


def position(name: str, version: int, key: bytes) -> float:
    """A key's place in [0, 1). A canary takes those below its share, so a larger one keeps them.

    Replicas of different releases must agree on it. The version is part of it so that the same
    callers are not the first to try every canary.
    """
    digest = sha256(f"{name}\n{version}\n".encode() + key).digest()
    return int.from_bytes(digest[:6]) / 2**48


async def route(
    cache: ModelCache, ref: Ref, headers: dict[bytes, bytes], scores: bool
) -> CacheEntry:
    """The entry that answers. It never waits for a canary: the champion stands in."""
    named = await cache.get(ref)
    if not (scores and ref.is_bare and (canary := cache.canaries.get(ref.name))):
        return named
    key = headers.get(ROUTING_KEY)
    if (position(ref.name, canary.version, key) if key else random.random()) >= canary.share:
        return named
    if entry := cache.canary_entry(ref.name, canary):
        entry.used = named.used
        return entry
    cache.metrics.count_canary_fallback(ref.name)
    return named
