"""Bounds on a request's rows, work and reply. Each is checked before the work that it bounds."""

import math
from collections.abc import Callable

from pet.errors import LimitError
from pet.scoring.options import LeavesOptions
from pet.scoring.query import Query
from pet.trees.predict.averaging import Budget
from service.settings import Settings

RULE_COST = 40  # a leaf with its rule takes as long to write as this many without


class MuchTextError(Exception):
    """A table has unpacked to more text than its lane takes."""


def check_rows(settings: Settings, n_rows: int) -> None:
    if n_rows > settings.max_rows:
        raise LimitError(f"the body has over {settings.max_rows:,} rows; send fewer")


class RequestBudget(Budget):
    """What one request may use. `check_caller` raises once nobody waits for the reply."""

    def __init__(self, settings: Settings, query: Query, check_caller: Callable[[], None]) -> None:
        model = query.model
        super().__init__(settings.max_nodes, settings.max_nodes_per_row_and_tree * query.n_trees)
        self.settings = settings
        self.query = query
        self.check_caller = check_caller
        self.n_values = 0  # in the reply to the rows that were admitted
        self.text_bytes = 0  # of a table, if the model reads words
        self.lane_bytes = math.inf  # the most of them that may be read where the request is now
        options = query.options
        self.explains = bool(options.evidence or options.reasons)
        self.leaf_cost = 1
        if type(options) is LeavesOptions:
            self.explains = True
            self.leaf_cost = RULE_COST if options.rules else 1
            most = min(settings.max_leaves, settings.max_reply_values // (len(model.classes) + 3))
            self.leaves = most // self.leaf_cost

    def spend_down_to(self, left: int) -> None:
        self.check_caller()
        super().spend_down_to(left)

    def admit_text(self, n_bytes: int) -> None:
        """Count a batch's text before its words are read. A packed table can repeat a long one."""
        self.text_bytes += n_bytes
        if self.text_bytes > (most := self.settings.max_body_bytes):
            raise LimitError(f"the table unpacks to over {most:,} bytes of text; send fewer rows")
        if self.text_bytes > self.lane_bytes:
            raise MuchTextError

    def admit(self, n_rows: int, n_columns: int = 0) -> None:
        """Refuse too many rows, cells or values in the reply."""
        self.check_caller()
        settings = self.settings
        query = self.query
        check_rows(settings, n_rows)
        n_classes = len(query.model.classes)
        n_features = len(query.model.schema.features)
        if n_rows * max(n_classes, n_features) > settings.max_cells:
            raise LimitError(
                f"rows times {'classes' if n_classes > n_features else 'features'} is over "
                f"{settings.max_cells:,}; send fewer rows"
            )
        width = 3 * n_classes if query.options.evidence else n_classes
        width += len(query.options.keep or ())
        if query.costs:
            width += len(query.costs.actions)
        if query.options.reasons:
            width += 3 * min(query.options.reasons.top, n_features)
        ranking = query.ranking
        top = ranking.top if ranking and ranking.group is None else None
        self.n_values = min(n_rows, top or n_rows) * width
        if self.n_values > settings.max_reply_values:
            raise LimitError(
                f"the reply would hold over {settings.max_reply_values:,} values; send fewer rows"
            )
        if n_rows * n_columns > settings.max_cells:
            raise LimitError(
                f"the body has over {settings.max_cells:,} values; send fewer rows or columns"
            )
