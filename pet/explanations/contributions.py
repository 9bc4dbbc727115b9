"""What each feature adds to a class's probability, from the Shapley values of the trees and the
linear term. A hidden feature adds nothing to the linear term."""

from weakref import WeakKeyDictionary

import numpy as np

from pet.explanations.rules import Trees
from pet.explanations.shapley import POINT_WEIGHTS, POINTS, Game, game_of, play
from pet.model.correction import Corrector, n_lanes
from pet.model.derived import Derived
from pet.model.linear import LinearTerm
from pet.model.predictor import Predictor
from pet.tables.schema import Feature, Schema
from pet.trees.predict.averaging import Budget

BLOCK_CELLS = 2**16  # rows x features whose gains are held at once
ROUNDING = 1e-13  # a smaller contribution is none
_GAMES: WeakKeyDictionary[Trees, Game] = WeakKeyDictionary()


def _game(trees: Trees) -> Game:
    if (game := _GAMES.get(trees)) is None:
        players = np.arange(len(trees.schema.features))
        if isinstance(trees, Corrector):
            derived = trees.derivation.features
            for place, each in enumerate(derived, len(players) - len(derived)):
                if len(each.sources) == 1:
                    players[place] = each.sources[0]
        values = trees.values if isinstance(trees, Corrector) else trees.probabilities
        game = _GAMES[trees] = game_of(trees.forest, values, players)
    return game


def _mean_leaf(trees: Trees) -> np.ndarray:
    """The trees' value (1, lanes) with every feature hidden."""
    return (trees.forest.tree_weight @ _game(trees).means[trees.forest.roots])[None]


def _median(feature: Feature) -> float:
    """Roughly, from the training distribution's bins."""
    if (known := feature.distribution) is None or not known.shares:
        return np.nan
    below = np.cumsum(known.shares)
    return (*known.edges, known.high)[np.searchsorted(below, below[-1] / 2 - 1e-4)]


def source_shares(derived: Derived, schema: Schema, matrix: np.ndarray) -> np.ndarray:
    """Each source's part (rows, sources) of a derived feature's credit. That of a difference or a
    ratio goes to the sources that pushed it away from its usual value, so a good income is not
    blamed for a high debt / income. Categories that form a cell have equal parts."""
    values = matrix[list(derived.sources)].T
    parts = np.zeros(values.shape)
    if not derived.is_by_cell:
        usual = np.array([_median(schema.features[place]) for place in derived.sources])
        with np.errstate(all="ignore"):
            pushes = values - usual
            if derived.operation == "ratio":
                logs = np.log(np.abs(values / usual)).clip(-30, 30)
                pushes = np.where(pushes == 0, 0.0, logs)
            pushes = pushes * [1, -1]
            parts = np.fmax(pushes * np.sign(pushes.sum(axis=1, keepdims=True)), 0).clip(max=1e300)
        gaps = np.isnan(values)
        parts = np.where(gaps.any(axis=1, keepdims=True), gaps, parts)
    parts[~parts.any(axis=1)] = 1
    return parts / parts.sum(axis=1, keepdims=True)


def _logit(p: np.ndarray, offset: float = 1e-12) -> np.ndarray:
    p = p.clip(0, 1)
    return np.log((p + offset) / (1 - p + offset))


def against_rest(model: Predictor, raw: np.ndarray, place: int) -> np.ndarray:
    """Each lane's weight (rows, lanes) in the log-odds of a class against the rest, which count by
    their probability."""
    usual = model.correction.base_rate if model.correction else model.frequencies
    rest = np.sqrt(raw * usual) + 1e-300
    rest[:, place] = 0
    mix = -rest / rest.sum(axis=1, keepdims=True)
    mix[:, place] = 1
    return mix[:, -n_lanes(len(usual)) :]


def _corrected_gains(
    model: Predictor,
    corrector: Corrector,
    matrix: np.ndarray,
    raw: np.ndarray,
    place: int,
    bag: np.ndarray,
    bag_gains: np.ndarray,
    budget: Budget,
) -> np.ndarray:
    """The gains in the corrected probability: at each point, that with a feature shown less that
    with it hidden, while the others stay at their mean."""
    game = _game(corrector)
    slope = corrector.blend.slope
    offset = corrector.blend.offset + 1e-12
    lanes = against_rest(model, raw, place)
    n_features = len(model.schema.features)
    extended = corrector.extended(matrix)
    shift, gains = play(corrector.compiled, game, extended, 0, lanes, budget)
    own = gains[:, :n_features]
    for at, each in enumerate(corrector.derivation.features, n_features):
        if len(each.sources) > 1:
            shares = source_shares(each, model.schema, matrix)
            own[:, each.sources] += gains[:, at, None] * shares[:, :, None]
    if corrector.linear:
        by_lane = corrector.linear.amounts(corrector.layout, matrix, apart=True)
        amounts = (np.ascontiguousarray(by_lane.transpose(2, 0, 1)) * lanes[:, None]).sum(axis=2)
        own += amounts[:, :, None]
        shift += amounts.sum(axis=1, keepdims=True) * POINTS

    def bias(bag: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """What else is in the log-odds. With two classes it is a constant."""
        whole = _logit(corrector.corrected(bag, shifts)[:, place])
        return whole - slope * _logit(bag[:, place], offset) - (lanes * shifts).sum(axis=1)

    first = bias(_mean_leaf(model), _mean_leaf(corrector))
    last = (
        first if len(model.classes) == 2 else bias(model.bag_mean(matrix), corrector.shifts(matrix))
    )
    shift += first[:, None] + (last - first)[:, None] * POINTS

    def probability(move: np.ndarray) -> np.ndarray:
        score = (
            slope * _logit(bag[:, None] + move * bag_gains, offset) + shift[:, None] + move * own
        )
        return 1 / (1 + np.exp(-score.clip(-200, 200)))

    return probability(1 - POINTS) - probability(-POINTS)


def base_rate(model: Predictor, place: int) -> float:
    """The class's probability before any feature is seen."""
    if model.correction is not None:
        return model.correction.base_rate[place]
    return float(model.forest.tree_weight @ model.probabilities[model.forest.roots, place])


def shapley_values(
    model: Predictor, matrix: np.ndarray, raw: np.ndarray, place: int, budget: Budget
) -> np.ndarray:
    """Each feature's part (rows, features) in the move to `raw` from having every one hidden."""
    n_features = len(model.schema.features)
    out = np.empty((matrix.shape[1], n_features))
    size = max(1, BLOCK_CELLS // n_features)
    for start in range(0, len(out), size):
        rows = slice(start, start + size)
        block = np.ascontiguousarray(matrix[:, rows])
        whole = np.ones((block.shape[1], 1))
        bag, gains = play(model.compiled, _game(model), block[:n_features], place, whole, budget)
        if corrector := model.corrector:
            gains = _corrected_gains(model, corrector, block, raw[rows], place, bag, gains, budget)
        out[rows] = (gains * POINT_WEIGHTS).sum(axis=2)
    out[np.abs(out) < ROUNDING] = 0
    return out


def _by_variance(
    model: Predictor, corrector: Corrector, linear: LinearTerm, place: int
) -> np.ndarray:
    """Each feature's part, through the linear term, in the step from the base rate to the mean
    log-odds. That step comes from the variance of the log-odds, which the probit approximation
    tells. Without it, a strong feature at its usual value would be no reason for a low answer."""
    start = corrector.corrected(_mean_leaf(model), _mean_leaf(corrector))[0, place]
    base = corrector.base_rate[place]
    at_start, at_base = np.abs(_logit(np.array([start, base]))) + 1e-9
    variances = np.sum(linear.loadings**2, axis=1)
    whole = 8 / np.pi * abs((at_start / at_base) ** 2 - 1)
    return (start - base) * variances / max(whole, variances.sum(), 1e-9)


def contributions(
    model: Predictor, matrix: np.ndarray, raw: np.ndarray, place: int, budget: Budget
) -> np.ndarray:
    """Each feature's part (rows, features) in the move from the base rate to `raw`. What smoothing
    adds to a plain forest's mean leaf is no feature's doing, and is left out."""
    out = shapley_values(model, matrix, raw, place, budget)
    if model.corrector and model.corrector.linear:
        out += _by_variance(model, model.corrector, model.corrector.linear, place)
    # The mean log-odds, where a correction's game starts, is not the base rate, and the integral
    # is not exact. Features share the difference by their size, as far as that turns no sign.
    origin = model.correction.base_rate[place] if model.correction else _mean_leaf(model)[0, place]
    sizes = np.abs(out)
    gap = raw[:, place] - origin - out.sum(axis=1)
    stretch = (gap / np.maximum(sizes.sum(axis=1), ROUNDING)).clip(-1, 1)
    return out + stretch[:, None] * sizes
