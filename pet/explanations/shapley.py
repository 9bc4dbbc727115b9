"""The Shapley values of a forest, in the game where a split on a hidden feature averages its
branches by their training weight.

Let each feature be shown with probability t. A feature's Shapley value is the integral, over t in
(0, 1), of the mean gain from showing it (Owen, 1972). A leaf's mean weight is a product with one
factor for each feature on its path,

    t * followed + (1 - t) * cover

where `followed` is the part of the row that takes the feature's branches, and `cover` the part of
the training rows. So one walk gives every feature's gain, at a few Gauss-Legendre points of t.
"""

from typing import NamedTuple

import numpy as np

from pet.compiled import U, allocating_kernel, inlined
from pet.trees.forest import Forest
from pet.trees.predict.averaging import Budget
from pet.trees.predict.compiled_forest import STOP, CompiledForest
from pet.trees.predict.layout import CHILD, FEATURE, GAP_CODE, OFFSET
from pet.trees.predict.traversal import encode_rows

N_POINTS = 4  # exact for paths that test up to 8 features
_ROOTS, _WEIGHTS = np.polynomial.legendre.leggauss(N_POINTS)
POINTS = (_ROOTS + 1) / 2
POINT_WEIGHTS = _WEIGHTS / 2
# Off the row's path, a subtree stands for its mean once its weight times its deviation is below
# this part of a tree's deviation. Errors cancel between trees, so more trees allow more.
TOLERANCE = 0.001
MANY_NODES = 300_000  # past this the tolerance grows with the forest, to hold the time down
NODE, BRANCH, STEP, PLAYER = range(4)  # columns of the walk's `places`
# Columns of its `levels`; the last three have a value for each point.
FOLLOWED, COVER, REACH = range(3)
WEIGHT, RATE, BEFORE = range(4, 4 + 3 * N_POINTS, N_POINTS)
SHARED = -1  # in place of a step


class Game(NamedTuple):
    """A forest's values, with what the walk needs to know of each subtree."""

    values: np.ndarray  # (nodes, lanes)
    means: np.ndarray  # of the leaves' values below each node
    cover: np.ndarray  # a node's part of its parent's training weight
    lightest: np.ndarray  # the least weight at which a node is worth entering
    players: np.ndarray  # for each feature, the one that shows or hides it
    depth: int


@allocating_kernel
def _subtrees(
    parent: np.ndarray, is_leaf: np.ndarray, cover: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int]:
    """Each subtree's mean and standard deviation, and the greatest depth."""
    means = np.zeros(values.shape)
    squares = np.zeros(len(values))
    heights = np.zeros(len(values), np.int64)
    for node in range(len(values) - 1, -1, -1):
        above = parent[node]
        square = 0.0
        for lane in range(values.shape[1]):
            if is_leaf[node]:
                means[node, lane] = values[node, lane]
                squares[node] += values[node, lane] ** 2
            square += means[node, lane] ** 2
            if above >= 0:
                means[above, lane] += cover[node] * means[node, lane]
        if above >= 0:
            squares[above] += cover[node] * squares[node]
            heights[above] = max(heights[above], heights[node] + 1)
        squares[node] = max(squares[node] - square, 0.0)
    return means, np.sqrt(squares), heights.max()


def game_of(forest: Forest, values: np.ndarray, players: np.ndarray) -> Game:
    siblings = forest.sum_over_children(forest.weight)[forest.parent]
    cover = np.divide(forest.weight, siblings, out=np.ones(len(values)), where=forest.parent >= 0)
    is_leaf = forest.n_children == 0
    means, deviations, depth = _subtrees(forest.parent, is_leaf, cover, values)
    least = TOLERANCE * (forest.tree_weight @ deviations[forest.roots]) / np.sqrt(forest.n_trees)
    least *= max(1.0, forest.n_nodes / MANY_NODES)
    lightest = np.divide(least, deviations, out=np.full(len(values), np.inf), where=deviations > 0)
    return Game(values, means, cover, lightest, players, depth)


@inlined
def _mixed(values: np.ndarray, node: int, first_lane: int, mix: np.ndarray, row: int) -> float:
    value = 0.0
    for lane in range(mix.shape[1]):
        value += mix[U(row), U(lane)] * values[U(node), U(first_lane + lane)]
    return value


@allocating_kernel
def _walk(
    compiled: CompiledForest,
    game: Game,
    matrix: np.ndarray,
    first_lane: int,
    mix: np.ndarray,
    left: int,
) -> tuple[np.ndarray, np.ndarray, int]:
    n_features, n_rows = matrix.shape
    means = np.zeros((n_rows, N_POINTS))
    gains = np.zeros((n_rows, n_features, N_POINTS))
    codes = np.empty(len(compiled.features), np.uint32)
    followed = np.ones(n_features)
    cover = np.ones(n_features)
    places = np.zeros((game.depth + 2, 4), np.int64)
    levels = np.zeros((game.depth + 2, BEFORE + N_POINTS))
    total = np.empty(N_POINTS)  # of the ends so far, so a subtree's sum is a difference
    for row in range(n_rows):
        encode_rows(compiled, matrix, row, 1, codes)
        total[:] = 0.0
        for tree in range(len(compiled.roots)):
            places[0, NODE] = compiled.roots[tree]
            places[0, BRANCH] = 0
            levels[0, REACH] = 1.0
            for k in range(N_POINTS):
                levels[0, WEIGHT + k] = compiled.tree_weight[tree]
            depth = 0
            if not compiled.n_children[compiled.roots[tree]]:
                value = _mixed(game.means, compiled.roots[tree], first_lane, mix, row)
                total += value * compiled.tree_weight[tree]
                continue
            while depth >= 0:
                d = U(depth)
                below = U(depth + 1)
                node = U(places[d, NODE])
                branch = places[d, BRANCH]
                if branch == 0:
                    feature = U(compiled.routes[node, FEATURE])
                    step = np.int64(
                        compiled.steps[U(compiled.routes[node, OFFSET]) + codes[feature]]
                    )
                    if step == STOP and codes[feature] >= compiled.features[feature, GAP_CODE]:
                        step = np.int64(SHARED)
                    player = U(game.players[feature])
                    places[d, STEP] = step
                    places[d, PLAYER] = player
                    levels[d, FOLLOWED] = followed[player]
                    levels[d, COVER] = cover[player]
                step = places[d, STEP]
                player = U(places[d, PLAYER])
                own = levels[d, FOLLOWED]
                usual = levels[d, COVER]
                if branch and own:
                    for k in range(N_POINTS):
                        gained = total[k] - levels[d, BEFORE + k]
                        gains[U(row), player, k] += levels[d, RATE + k] * gained
                # A row whose category has no branch ends at the split, as if on one more branch.
                n_children = compiled.n_children[node]
                if branch == n_children + (step == STOP and own > 0):
                    followed[player] = own
                    cover[player] = usual
                    depth -= 1
                    continue
                places[d, BRANCH] = branch + 1
                left -= 1
                stays = branch == n_children
                child = U(compiled.routes[node, CHILD]) + U(branch)
                if stays:
                    taken = 1.0
                    part = 0.0
                else:
                    taken = compiled.share[child] if step == SHARED else 1.0 * (step == branch)
                    part = game.cover[child]
                new_own = own * taken
                new_usual = usual * part
                weight = 0.0
                if own:
                    for k in range(N_POINTS):
                        old = POINTS[k] * own + (1 - POINTS[k]) * usual
                        new = POINTS[k] * new_own + (1 - POINTS[k]) * new_usual
                        inverse = 1 / (old * new + 1e-300)
                        levels[below, WEIGHT + k] = levels[d, WEIGHT + k] * new * new * inverse
                        levels[d, RATE + k] = own * usual * (taken - part) * inverse
                        levels[d, BEFORE + k] = total[k]
                else:
                    for k in range(N_POINTS):
                        levels[below, WEIGHT + k] = levels[d, WEIGHT + k] * part
                for k in range(N_POINTS):
                    weight += levels[below, WEIGHT + k] * (POINT_WEIGHTS[k] / (1 - POINTS[k]))
                reach = levels[d, REACH] * taken
                if stays:
                    value = _mixed(game.values, node, first_lane, mix, row)
                elif compiled.n_children[child] and (reach == 1 or weight > game.lightest[child]):
                    followed[player] = new_own
                    cover[player] = new_usual
                    places[below, NODE] = child
                    places[below, BRANCH] = 0
                    levels[below, REACH] = reach
                    depth += 1
                    continue
                else:
                    value = _mixed(game.means, child, first_lane, mix, row)
                for k in range(N_POINTS):
                    total[k] += value * levels[below, WEIGHT + k]
            if left < 0:
                return means, gains, left
        for k in range(N_POINTS):
            means[row, k] = total[k]
    return means, gains, left


def play(
    compiled: CompiledForest,
    game: Game,
    matrix: np.ndarray,
    first_lane: int,
    mix: np.ndarray,
    budget: Budget,
) -> tuple[np.ndarray, np.ndarray]:
    """At each of POINTS, the forest's mean value (rows, points) and the gain from showing each
    feature (rows, features, points). A row's value is the lanes from `first_lane`, times its `mix`.
    """
    matrix = np.ascontiguousarray(matrix)
    mix = np.ascontiguousarray(mix)
    means, gains, left = _walk(compiled, game, matrix, first_lane, mix, budget.nodes_for(len(mix)))
    budget.spend_down_to(left)
    return means, gains
