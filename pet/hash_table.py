"""An open hash table of whole numbers, for kernels. Its slots hold places in an array of keys."""

from typing import Any

import numpy as np

from pet.compiled import U, allocating_kernel, inlined


@inlined
def slot_of(slots: np.ndarray, keys: np.ndarray, key: int) -> Any:
    """The slot that holds `key`, or the free one, which holds -1, where it would go."""
    mask = U(len(slots) - 1)
    at = (U(key) * U(0x9E3779B97F4A7C15) >> U(32)) & mask
    while slots[at] >= 0 and keys[U(slots[at])] != key:
        at = (at + U(1)) & mask
    return at


@allocating_kernel
def _filled(keys: np.ndarray, size: int) -> np.ndarray:
    slots = np.full(size, -1, np.int32)
    for place, key in enumerate(keys):
        slots[slot_of(slots, keys, key)] = place
    return slots


def hash_table(keys: np.ndarray) -> np.ndarray:
    """The slots for these keys."""
    return _filled(keys, 2 << len(keys).bit_length())
