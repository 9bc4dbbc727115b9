"""Sums of gradients by bin, and the best split that they show.

A gradient and its hessian share one word, as whole numbers of a small `unit`: the gradient in the
upper half. So one addition serves both, and a sibling's histogram follows from an exact
subtraction. A row has a word for each lane: one lane for two classes, else one for each class.
"""

from typing import Any, NamedTuple

import numpy as np

from pet.compiled import U, inlined, kernel
from pet.trees.boost.bins import GAP

LOWER_HALF = 2**32 - 1
F32: Any = np.float32


class Penalties(NamedTuple):
    """What holds a split back. Gains are twice the nats that a full Newton step would save."""

    l2: float  # added to each leaf's hessian
    min_hessian: float  # of a leaf, over all lanes
    category_l2: float  # added to a category's hessian when the categories are put in order
    category_cost: float  # of gain, for each category beyond two that a split had to choose from


@inlined
def gradient_of(word: Any) -> Any:
    return F32(np.int32(word >> 32))


@inlined
def hessian_of(word: Any) -> Any:
    return F32(np.int32(word & LOWER_HALF))


@kernel
def fill_histogram(
    codes: np.ndarray,
    features: np.ndarray,
    first_bin: np.ndarray,
    rows: np.ndarray,
    words: np.ndarray,
    histogram: np.ndarray,
) -> None:
    """Sum the `words` (all rows, lanes) of some rows into `histogram` (bins, lanes). The bins of
    `features[j]` start at `first_bin[j]`."""
    n_lanes = words.shape[1]
    done = 0
    flat = histogram.reshape(-1)
    for at in range(first_bin[len(features)] * n_lanes):
        flat[U(at)] = 0
    # Four features at once, so that a run of equal bins does not wait on its own stores.
    while n_lanes == 1 and done + 4 <= len(features):
        a = codes[features[done]]
        b = codes[features[done + 1]]
        c = codes[features[done + 2]]
        d = codes[features[done + 3]]
        sums_a = flat[first_bin[done] :]
        sums_b = flat[first_bin[done + 1] :]
        sums_c = flat[first_bin[done + 2] :]
        sums_d = flat[first_bin[done + 3] :]
        for i in range(len(rows)):
            row = rows[U(i)]
            word = words[row, 0]
            sums_a[a[row]] += word
            sums_b[b[row]] += word
            sums_c[c[row]] += word
            sums_d[d[row]] += word
        done += 4
    for j in range(done, len(features)):
        column = codes[features[j]]
        sums = histogram[first_bin[j] :]
        if n_lanes == 1:
            for i in range(len(rows)):
                sums[column[rows[U(i)]], 0] += words[rows[U(i)], 0]
        else:
            for i in range(len(rows)):
                row = rows[U(i)]
                code = column[row]
                for lane in range(n_lanes):
                    sums[code, U(lane)] += words[row, U(lane)]


@inlined
def _sort_categories(
    sums: np.ndarray, total: np.ndarray, order: np.ndarray, count: int, l2: Any, keys: np.ndarray
) -> None:
    """Put `order[:count]` in order of the step that each bin asks for, in the lane where they
    differ most."""
    chosen = 0
    most = -1.0
    for lane in range(len(total) if len(total) > 1 else 0):
        spread = -(gradient_of(total[lane]) ** 2) / (hessian_of(total[lane]) + l2)
        for i in range(count):
            spread += gradient_of(sums[order[i], lane]) ** 2 / (
                hessian_of(sums[order[i], lane]) + l2
            )
        if spread > most:
            chosen = lane
            most = spread
    for i in range(count):
        code = order[i]
        at = i
        key = gradient_of(sums[code, chosen]) / (hessian_of(sums[code, chosen]) + l2)
        while at and keys[at - 1] > key:
            order[at] = order[at - 1]
            keys[at] = keys[at - 1]
            at -= 1
        order[at] = code
        keys[at] = key


@kernel
def best_cut(
    sums: np.ndarray,
    total: np.ndarray,
    categorical: bool,
    direction: int,
    penalties: Penalties,
    unit: float,
    whole: np.ndarray,
    real: np.ndarray,
) -> tuple[float, int, int]:
    """One feature's best split of a node, from its histogram `sums`: the gain, the cut, and the
    child that takes gaps. A number's cut is the first child's last bin; a category's is a word
    with a bit for each bin of the second child. `whole` and `real` (2, 256) are room to work in."""
    order = whole[0]
    running = whole[1]
    gains = real[0]
    hessians = real[1]
    count = 0
    l2 = F32(penalties.l2 / unit)
    least = F32(penalties.min_hessian / unit)
    for code in range(0 if categorical else 1, len(sums)):
        order[U(count)] = code
        count += sums[U(code), 0] != 0
    if categorical:
        _sort_categories(sums, total, order, count, F32(penalties.category_l2 / unit), gains)
    unsplit = F32(0)
    all_hessian = F32(0)
    for word in total:
        unsplit += gradient_of(word) ** 2 / (hessian_of(word) + l2)
        all_hessian += hessian_of(word)
    has_gaps = not categorical and sums[GAP, 0] != 0
    best = unsplit
    place = -1
    side = 1
    first_is_heavier = False
    for gaps_go in range(1, -1 if has_gaps else 0, -1):
        n_cuts = count if has_gaps and gaps_go else count - 1
        for i in range(n_cuts):
            gains[U(i)] = hessians[U(i)] = 0
        for lane in range(len(total)):
            word = 0 if gaps_go else sums[GAP, lane]
            both = total[lane]
            for i in range(n_cuts):
                word += sums[U(order[U(i)]), U(lane)]
                running[U(i)] = word
            for i in range(n_cuts):
                first = running[U(i)]
                second = both - running[U(i)]
                g1 = gradient_of(first)
                g2 = gradient_of(second)
                h1 = hessian_of(first)
                gains[U(i)] += g1 * g1 / (h1 + l2) + g2 * g2 / (hessian_of(second) + l2)
                hessians[U(i)] += h1
        for i in range(n_cuts):
            if gains[U(i)] > best and least <= hessians[U(i)] <= all_hessian - least:
                if direction and i + 1 < count:
                    first = running[U(i)]
                    second = total[0] - running[U(i)]
                    rise = gradient_of(second) / (hessian_of(second) + l2)
                    if direction * (rise - gradient_of(first) / (hessian_of(first) + l2)) < 0:
                        continue
                best = gains[U(i)]
                place = i
                side = gaps_go
                first_is_heavier = 2 * hessians[U(i)] > all_hessian
    gain = (best - unsplit) * unit
    if place < 0:
        return 0.0, 0, 0
    # What the node has not seen goes with the heavier child.
    if categorical:
        cut = 0 if first_is_heavier else (1 << len(sums)) - 1
        for i in range(count):
            cut = cut | 1 << order[i] if i > place else cut & ~(1 << order[i])
        return gain - penalties.category_cost * (count - 2), cut, cut & 1
    cut = (order[place] + order[place + 1] - 1) >> 1 if place + 1 < count else len(sums) - 1
    return gain, cut, side if has_gaps else int(not first_is_heavier)
