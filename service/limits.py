"""Bounds on a request's rows, work and reply. Each is checked before the work that it bounds."""

from dataclasses import dataclass
from typing import NamedTuple

from pet.errors import LimitError, WorkLimitError
from pet.scoring.options import LeavesOptions
from pet.scoring.query import Query
from pet.trees.predict.averaging import UNLIMITED, Budget
from service.errors import HttpError
from service.settings import Settings


class Allowance(NamedTuple):
    """The most work that a request may do in one lane. With more, it moves to the next."""

    body_bytes: int
    cells: int
    values: int
    nodes: int
    leaves: int


QUICK = Allowance(2**14, UNLIMITED, 3000, 150_000, 500)  # on the event loop: about a millisecond
SMALL = Allowance(2**14, 20_000, 20_000, 2_000_000, 20_000)
USUAL = Allowance(2**20, 1_000_000, 500_000, 50_000_000, 250_000)
LARGE = Allowance(*[UNLIMITED] * 5)
RULE_COST = 40  # a leaf with its rule takes as long to write as this many without


def check_rows(settings: Settings, n_rows: int) -> None:
    if n_rows > settings.max_rows:
        raise LimitError(f"the body has over {settings.max_rows:,} rows; send fewer")


def check_size(settings: Settings, query: Query, n_rows: int) -> int:
    """Refuse too many rows, cells or values. Returns the number of values in the reply."""
    check_rows(settings, n_rows)
    options = query.options
    model = query.model
    ranking = query.ranking
    n_classes = len(model.classes)
    n_features = len(model.schema.features)
    cells = n_rows * max(n_classes, n_features)
    if cells > settings.max_cells:
        raise LimitError(
            f"rows times {'classes' if n_classes > n_features else 'features'} is over "
            f"{settings.max_cells:,}; send fewer rows"
        )
    width = n_classes * (3 if options.evidence else 1)
    if query.costs:
        width += len(query.costs.actions)
    if options.reasons:
        width += 3 * min(options.reasons.top, n_features)
    if ranking and ranking.top and ranking.group is None:
        n_rows = min(n_rows, ranking.top)
    if n_rows * width > settings.max_reply_values:
        raise LimitError(
            f"the reply would hold over {settings.max_reply_values:,} values; send fewer rows"
        )
    return n_rows * width


def caller_left() -> HttpError:
    return HttpError(400, "the connection closed before the reply was ready")


@dataclass(slots=True)
class Attempt:
    """A try at answering a request in one lane. Setting `is_abandoned` stops it."""

    settings: Settings
    allowance: Allowance
    is_abandoned: bool = False

    def stop_if_abandoned(self) -> None:
        if self.is_abandoned:
            raise caller_left()

    def admit(self, query: Query, n_rows: int, n_columns: int = 0, n_bytes: int = 0) -> None:
        """Refuse what is past a limit. `WorkLimitError` asks for the next lane."""
        self.stop_if_abandoned()
        values = check_size(self.settings, query, n_rows)
        most = self.allowance
        if n_rows * n_columns > self.settings.max_cells:
            raise LimitError(
                f"the body has over {self.settings.max_cells:,} values; send fewer rows or columns"
            )
        if most is QUICK and (query.capacity or (query.ranking and query.ranking.cost is not None)):
            raise WorkLimitError  # a search's time does not follow from the number of rows
        cells = n_rows * max(n_columns, len(query.model.schema.features))
        if values > most.values or cells > most.cells or n_bytes > most.body_bytes:
            raise WorkLimitError

    def budget(self, query: Query) -> Budget:
        """The nodes and leaves that the request may use in this lane."""
        settings = self.settings
        model = query.model
        options = query.options
        budget = _StoppableBudget(min(self.allowance.nodes, settings.max_nodes))
        budget.attempt = self
        if self.allowance is LARGE:
            budget.per_row = settings.max_nodes_per_row_and_tree * model.n_trees
        if isinstance(options, LeavesOptions):
            most = min(settings.max_leaves, settings.max_reply_values // (len(model.classes) + 3))
            budget.leaves = min(most, self.allowance.leaves) // (RULE_COST if options.rules else 1)
        return budget


class _StoppableBudget(Budget):
    """A budget that ends the work after any kernel, once the caller has left."""

    __slots__ = ("attempt",)
    attempt: Attempt

    def spend_down_to(self, left: int) -> None:
        self.attempt.stop_if_abandoned()
        super().spend_down_to(left)
