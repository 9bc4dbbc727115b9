"""The limits on models in memory and on disk."""

import asyncio
import threading

from service.models import cache
from tests.support.service import SCORE, chances, problem
from tests.support.tables import ROW


def loaded(service):
    return sorted(map(str, service.cache.entries))


def test_the_least_lately_used_goes_first_and_champions_last(limited, tmp_path):
    service = limited(cache_models=2)
    for ref in ("loans", "loans@v2", "loans@challenger"):
        assert chances(service.score(ref))
    assert loaded(service) == ["loans@challenger", "loans@champion"]
    assert len(list(tmp_path.glob("cache/*/refs/*"))) == 2


def test_past_the_limits_on_bytes_only_one_model_is_kept(limited, tmp_path):
    service = limited(cache_bytes=1, disk_bytes=1)
    assert [service.score(ref).json()["version"] for ref in ("loans@v2", "loans")] == [2, 1]
    assert loaded(service) == ["loans@champion"]
    assert len(list(tmp_path.glob("cache/*/models/[!.]*"))) == 1


def test_callers_share_one_load_and_a_number_shares_its_alias(limited, events):
    service = limited()

    async def together():
        posts = (service.client.post(SCORE, json={"rows": [ROW]}) for _ in range(5))
        return await asyncio.gather(*posts)

    replies = [*service.runner.run(together()), service.score("loans@v1")]
    assert [reply.json()["version"] for reply in replies] == [1] * 6
    assert [line["ref"] for line in events("serving")] == ["loans@champion"]


def test_a_request_waits_for_a_model_that_is_loading_or_is_told_to_retry(limited, monkeypatch):
    service = limited()
    compiled = threading.Event()
    monkeypatch.setattr("service.models.entry.warm", lambda _: compiled.wait(20))
    with monkeypatch.context() as hurried:
        hurried.setattr(cache, "LOAD_SECONDS", 0.05)
        service.cache.started = False
        early = service.score()
        service.cache.started = True
        later = service.score()
    assert problem(early, 503) == "models are loading" and problem(later, 503)
    assert early.headers["retry-after"] == later.headers["retry-after"] == "1"
    threading.Timer(0.2, compiled.set).start()
    assert chances(service.score())
