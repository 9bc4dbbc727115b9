"""Threads for work that would stall the event loop, behind bounded queues."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from math import inf
from typing import TypeVar

from service.errors import OVERLOADED, NotReadyError

Reply = TypeVar("Reply")


class Lane:
    """A thread pool for requests up to a size, which refuses those past its queue's length.

    Only the event loop may call it.
    """

    def __init__(
        self, threads: int, max_waiting: int, max_bytes: float = inf, max_work: float = inf
    ) -> None:
        self.pool = ThreadPoolExecutor(threads)
        self.room = threads + max_waiting
        self.max_bytes = max_bytes
        self.max_work = max_work

    def refuse_if_full(self) -> None:
        if self.room <= 0:
            raise NotReadyError(OVERLOADED)

    async def run(self, job: Callable[[], Reply]) -> Reply:
        self.refuse_if_full()
        self.room -= 1
        held = [job]  # the pool keeps a cancelled job until its turn, but must not keep its body
        try:
            return await asyncio.wrap_future(self.pool.submit(lambda: held[0]()))
        finally:
            held.clear()
            self.room += 1
