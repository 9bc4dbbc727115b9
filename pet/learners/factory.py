"""Growing numbered trees. Tree i depends only on the seed and i, so any thread or machine can
grow it."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Protocol, TypeVar

import numpy as np
from joblib import cpu_count  # unlike the standard library's, it heeds a container's CPU quota

from pet.errors import LimitError
from pet.learners.forcing import Forcing
from pet.learners.seeds import Stream
from pet.tables.schema import Schema
from pet.tables.training_set import TrainingSet
from pet.trees.forest import Forest
from pet.trees.grow.error_pruning import prune_by_errors
from pet.trees.grow.grower import Grower
from pet.trees.grow.params import GrowerParams
from pet.trees.grow.ranked_columns import build_columns
from pet.trees.predict.compiled_forest import MAX_STEPS
from pet.trees.pruning import keep_splits, significant_splits, splits_that_cut_errors

Sampling = Literal["all", "bootstrap", "subsample"]
Given = TypeVar("Given")
Made = TypeVar("Made")

SUBSAMPLE = 0.632  # as many distinct rows as a bootstrap sample has
MAX_SAMPLED = 200_000  # rows; enough for a calibrator's few numbers
MAX_MODEL_BYTES = 8 * 2**30


@dataclass(frozen=True)
class TreeSpec:
    """How to grow and prune one tree."""

    growth: GrowerParams
    sampling: Sampling = "all"
    prune_errors: bool = False
    chi_square_level: float | None = None
    forcing: Forcing = field(default_factory=Forcing)


TreeTask = tuple[int, TreeSpec]  # a tree's number, and how to grow it


class TreeFactory:
    """One table and seed, from which trees are grown."""

    def __init__(self, data: TrainingSet, seed: int) -> None:
        self.data = data
        self.seed = seed
        self._left_out: dict[tuple[int, Sampling], np.ndarray] = {}  # a bit for each row

    def __reduce__(self) -> tuple[type, tuple[TrainingSet, int]]:
        return TreeFactory, (self.data, self.seed)

    @cached_property
    def grower(self) -> Grower:
        data = self.data
        return Grower(
            build_columns(data.matrix, data.schema.n_categories, data.labels, data.n_classes)
        )

    def sample_rows(self, limit: int = MAX_SAMPLED) -> np.ndarray:
        """The places of at most `limit` random rows, in rising order."""
        return np.sort(Stream.TUNING_ROWS.random(self.seed).permutation(len(self.data))[:limit])

    def draws(self, number: int, sampling: Sampling) -> np.ndarray:
        """How often tree `number` takes each row. A group's rows are drawn together, and a
        count's cases one by one."""
        data = self.data
        cases = data.cases if data.are_counts else np.ones(len(data), np.int64)
        if sampling == "all":
            return cases
        random = Stream.SAMPLE.random(self.seed, number)
        if data.are_counts and data.groups is None:
            if sampling == "bootstrap":
                return random.multinomial(cases.sum(), cases / cases.sum())
            draws = random.binomial(cases, SUBSAMPLE)
            return draws if draws.any() else cases
        groups = data.row_groups
        size = int(groups.max()) + 1
        if sampling == "bootstrap":
            drawn = random.integers(size, size=size)
        else:
            drawn = random.choice(size, max(1, round(SUBSAMPLE * size)), False, shuffle=False)
        return np.bincount(drawn, minlength=size)[groups] * cases

    def left_out(self, number: int, sampling: Sampling) -> np.ndarray:
        """The rows that tree `number` did not see."""
        if (number, sampling) not in self._left_out:
            self._left_out[number, sampling] = np.packbits(self._find_left_out(number, sampling))
        return np.unpackbits(self._left_out[number, sampling], count=len(self.data)).view(np.bool_)

    def _find_left_out(self, number: int, sampling: Sampling) -> np.ndarray:
        """One case speaks for all those of a count."""
        data = self.data
        draws = self.draws(number, sampling)
        if not data.are_counts or data.groups is not None:
            return draws == 0
        cases = data.cases
        missed = (1 - 1 / cases) ** draws if sampling == "bootstrap" else 1 - draws / cases
        return Stream.LEFT_OUT.random(self.seed, number).random(len(data)) < missed

    def grow(self, task: TreeTask) -> Forest:
        """Grow and prune one tree."""
        number, spec = task
        data = self.data
        draws = self.draws(number, spec.sampling)
        forcing = spec.forcing
        row_weights = None if data.are_counts else data.weights
        seed = int(Stream.SPLITS.sequence(self.seed, number).generate_state(1)[0])
        forced = forcing.by_rank(self.grower.columns)
        tree = self.grower.grow(spec.growth, draws, row_weights, seed, forced)
        if spec.prune_errors:
            tree, _ = keep_splits(tree, splits_that_cut_errors(tree) | forcing.fixed(tree))
            weights = draws * (1.0 if row_weights is None else row_weights)
            tree = prune_by_errors(tree, data.matrix, data.labels, weights, forcing.fixed(tree))
        if spec.chi_square_level is not None:
            significant = significant_splits(tree, spec.chi_square_level)
            tree, _ = keep_splits(tree, significant | forcing.fixed(tree))
        if forcing.tests:
            tree = replace(tree, threshold=forcing.exact_thresholds(tree, self.grower.columns))
        return tree


class Cluster(Protocol):
    """Other machines that grow trees, and hand them back in order."""

    def grow(self, factory: TreeFactory, tasks: Sequence[TreeTask]) -> Iterator[Forest]: ...

    def map(self, function: Callable[..., Any], common: Any, tasks: Iterable[Any]) -> Iterator[Any]:
        """`function(common, task)` for each task, in order."""


def _sizes(tree: Forest, schema: Schema) -> tuple[int, int]:
    """The bytes of a tree's nodes, and the steps that its splits on categories compile to."""
    widths = schema.n_categories[tree.feature[tree.n_children > 0]]
    return 2 * tree.counts.nbytes + 50 * tree.n_nodes, int(widths.clip(0).sum())


def _refuse_if_too_large(n_bytes: float, n_steps: float, n_trees: int, data: TrainingSet) -> None:
    share = max(n_bytes / MAX_MODEL_BYTES, n_steps / MAX_STEPS)
    if share * n_trees <= 1:
        return
    size = f"{n_bytes * n_trees / 2**30:.0f} GB"
    problem = f"of {data.n_classes:,} classes would take about {size}, and the limit is 8 GB"
    fixes = ["a larger minimum of cases", "fewer classes"]
    if share > n_bytes / MAX_MODEL_BYTES:
        widest = data.schema.features[int(data.schema.n_categories.argmax())]
        width = f"{len(widest.categories):,} categories"
        problem = f"would be too large to score, since {widest.name!r} has {width}"
        fixes[1] = "fewer categories in that column"
    if share < 0.8:
        fixes.append(f"at most {int(0.8 / share)} trees")
    raise LimitError(f"{n_trees} trees {problem}; give {', or '.join(fixes)}")


def in_order(submit: Callable[[Given], Any], items: Iterable[Given], ahead: int) -> Iterator[Any]:
    """The results of the items' futures, with only a few `ahead` so that memory stays bounded."""
    running: deque[Any] = deque()
    try:
        for item in items:
            running.append(submit(item))
            if len(running) > ahead:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        for future in running:
            future.cancel()


def _ignore(done: int, total: int | None) -> None:
    """Progress that nobody watches."""


@dataclass(frozen=True)
class Workers:
    """Where trees grow, and who hears of the progress. None of this changes the model."""

    n_jobs: int = 1  # -1 for every core
    progress: Callable[[int, int | None], None] = _ignore
    cluster: Cluster | None = None

    @property
    def n_threads(self) -> int:
        return self.n_jobs if self.n_jobs > 0 else max(1, cpu_count() + 1 + self.n_jobs)

    def unwatched(self) -> "Workers":
        return replace(self, progress=_ignore)

    def _map(self, function: Callable[[Given], Made], items: Sequence[Given]) -> Iterator[Made]:
        if self.n_threads == 1 or len(items) < 2:
            yield from map(function, items)
        else:
            with ThreadPoolExecutor(self.n_threads) as pool:
                yield from in_order(
                    lambda item: pool.submit(function, item), items, 4 * self.n_threads
                )

    def each(self, function: Callable[[Given], Made], items: Sequence[Given]) -> list[Made]:
        """`function` of each item, on this machine's threads."""
        return list(self._map(function, items))

    def watched(self, function: Callable[[Given], Made], items: Sequence[Given]) -> Iterator[Made]:
        """The same one by one, while the progress is reported."""
        for done, made in enumerate(self._map(function, items), 1):
            self.progress(done, len(items))
            yield made

    def _trees(self, factory: TreeFactory, tasks: Sequence[TreeTask]) -> Iterator[Forest]:
        if self.cluster is not None and len(tasks) > 1:
            return self.cluster.grow(factory, tasks)
        _ = factory.grower  # sort the columns once, before the threads ask for them
        return self._map(factory.grow, tasks)

    def grow(
        self, factory: TreeFactory, tasks: Sequence[TreeTask], planned: int = 0
    ) -> list[Forest]:
        """Grow the tasks' trees, in order. The first trees tell whether all, or `planned` if those
        are more, would pass the limit on size."""
        trees: list[Forest] = []
        held = np.zeros(2)
        planned = max(planned, len(tasks))
        with closing(self._trees(factory, tasks)) as grown:  # type: ignore[type-var]
            for tree in grown:
                trees.append(tree)
                held += _sizes(tree, factory.data.schema)
                n_bytes, n_steps = held / len(trees)
                _refuse_if_too_large(n_bytes, n_steps, planned, factory.data)
                self.progress(len(trees), len(tasks))
        return trees


ONE_THREAD = Workers()
