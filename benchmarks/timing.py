"""Timing calls by the processor time of all their threads, which other processes disturb least."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np


def timed(call: Callable[[], Any]) -> tuple[float, float]:
    """One call's seconds: of the processor, and by the wall clock."""
    processor, wall = time.process_time(), time.perf_counter()
    call()
    return time.process_time() - processor, time.perf_counter() - wall


def in_turn(calls: Sequence[Callable[[], Any]], rounds: int) -> list[float]:
    """Each call's median seconds. Taking turns spreads a noisy neighbour over everyone."""
    seconds = [[timed(call)[0] for call in calls] for _ in range(rounds)]
    return list(np.median(seconds, axis=0).tolist())
