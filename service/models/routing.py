"""Which version answers a request."""

from registry.refs import Ref
from service.models.cache import ModelCache
from service.models.entry import CacheEntry


async def route(
    cache: ModelCache, ref: Ref, headers: dict[bytes, bytes], scores: bool
) -> CacheEntry:
    return await cache.get(ref)
