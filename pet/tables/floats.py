"""Undoing float32's rounding, so that a number means the same at either width.

1.1 as a float32 is 1.100000023841858, which lies above a threshold at 1.1. A value that float32
holds exactly is therefore read as the shortest decimal that gives that float32. Eighths and whole
numbers are exact at both widths, and stay. Any other float64 is a float32 by a chance of 2e-9.
"""

import numpy as np

from pet.compiled import kernel

_POWERS = 10.0 ** np.arange(23)  # those that float64 holds exactly


@kernel
def restore_decimals(values: np.ndarray) -> None:
    """`as_written`, in place, on a flat array."""
    for i in range(len(values)):
        value = values[i]
        narrow = np.float32(value)
        if (narrow == value) & (8 * value != np.floor(8 * value)):
            first = max(0, 5 - int(np.floor(np.log10(abs(value)))))  # six digits always survive
            for places in range(first, len(_POWERS)):
                rounded = np.rint(value * _POWERS[places]) / _POWERS[places]
                if np.float32(rounded) == narrow:
                    values[i] = rounded
                    break


def as_written(values: np.ndarray) -> np.ndarray:
    """A float64 copy in which 1.100000023841858 is 1.1."""
    restored = np.array(values, np.float64, order="C")
    restore_decimals(restored.reshape(-1))
    return restored
