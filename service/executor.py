"""Threads for work that would stall the event loop, behind bounded queues."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from service.errors import overloaded

Outcome = TypeVar("Outcome")


class BoundedExecutor:
    """A thread pool that refuses work past a queue's length. Only the event loop may call it."""

    def __init__(self, threads: int, max_waiting: int) -> None:
        self.pool = ThreadPoolExecutor(threads)
        self.room = threads + max_waiting

    def refuse_if_full(self) -> None:
        if self.room <= 0:
            raise overloaded()

    async def run(self, work: Callable[[], Outcome]) -> Outcome:
        self.refuse_if_full()
        self.room -= 1
        held = [work]  # the pool keeps a cancelled job until its turn, but must not keep its body
        try:
            return await asyncio.wrap_future(self.pool.submit(lambda: held[0]()))
        finally:
            held.clear()
            self.room += 1
