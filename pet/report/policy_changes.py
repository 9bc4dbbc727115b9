"""What a promotion would do to the rows that rules take, and to the grades."""

from collections.abc import Iterator

from pet.evaluation.policies import DecisionChanges
from pet.report.text import Figures, shown


def policy_tables(found: DecisionChanges) -> Iterator[Figures | str]:
    """Each rule's rows under both versions, and the rows that move between grades."""
    if found.rules:
        counts = [
            (rule.name, rule.action, shown(rule.champion, ","), shown(rule.candidate, ","))
            for rule in found.rules
        ]
        yield Figures(("rows taken by rule", "action", "champion", "candidate"), counts)
    if not found.grades:
        return
    moved = [move for move in found.grades if move.champion != move.candidate]
    yield f"{sum(move.share for move in moved):.1%} of rows would change grade."
    if moved:
        rows = [(m.champion, m.candidate, f"{m.rows:,}", f"{m.share:.1%}") for m in moved]
        yield Figures(("from grade", "to grade", "rows", "share"), rows)
