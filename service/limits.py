"""Bounds on a request's rows, work and reply. Each is checked before the work that it bounds."""

from pet.decisions.options import LeavesOptions
from pet.decisions.query import Query
from pet.errors import LimitError
from pet.trees.predict.averaging import Budget
from service.settings import Settings

# What may run on the event loop: about a millisecond.
QUICK_NODES, QUICK_LEAVES, QUICK_VALUES = 150_000, 500, 3000
RULE_COST = 40  # a leaf with its rule takes as long to write as this many without


def check_rows(settings: Settings, n_rows: int) -> None:
    if n_rows > settings.max_rows:
        raise LimitError(f"the body has over {settings.max_rows:,} rows; send fewer")


def check_size(settings: Settings, query: Query, n_rows: int) -> int:
    """Refuse too many rows, cells or values. Returns the number of values in the reply."""
    check_rows(settings, n_rows)
    options, model, ranking = query.options, query.model, query.ranking
    n_classes, n_features = len(model.classes), len(model.schema.features)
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


def budget_for(settings: Settings, query: Query, quick: bool) -> Budget:
    """The nodes and leaves that a request may use; if `quick`, those that the event loop may."""
    model, options = query.model, query.options
    budget = Budget(settings.max_nodes, settings.max_nodes_per_row_and_tree * model.forest.n_trees)
    if quick:
        budget = Budget(min(QUICK_NODES, settings.max_nodes))
    if isinstance(options, LeavesOptions):
        most = min(settings.max_leaves, settings.max_reply_values // (len(model.classes) + 3))
        budget.leaves = min(most, QUICK_LEAVES) if quick else most
        budget.leaves //= RULE_COST if options.rules else 1
    return budget
