"""Threads that run one kernel on their own rows, and add up their whole numbers as they go.

Each sum is exact in any order, so the result does not depend on the number of threads. A member
posts its numbers, counts the turn, and waits for the others' counts. It can be at most one turn
ahead of them, so two mailboxes are enough.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from pet.compiled import U, inlined

TURN, GIVEN_UP = range(2)  # the columns of `Team.turns`
PATIENCE = 500_000  # looks; on a busy machine, giving way costs milliseconds
CACHE_LINE = 16  # words, which keep the members' counts apart


class Team(NamedTuple):
    """One member's view of its team."""

    member: int
    turns: np.ndarray  # (members, CACHE_LINE)
    mail: np.ndarray  # (2, members, words)


def form_team(n_members: int, n_words: int) -> list[Team]:
    """The members of a team that adds up at most `n_words` at a time."""
    turns = np.zeros((n_members, CACHE_LINE), np.int64)
    mail = np.empty((2, n_members, n_words * (n_members > 1)), np.int64)
    return [Team(member, turns, mail) for member in range(n_members)]


def run_together(members: list[Team], work: Callable[[int], None]) -> None:
    """Run each member's work on a thread of its own."""
    if len(members) == 1:
        return work(0)
    with ThreadPoolExecutor(len(members)) as pool:
        try:
            for done in as_completed([pool.submit(work, each.member) for each in members]):
                done.result()
        except BaseException:
            members[0].turns[:, GIVEN_UP] = 1  # or the others would wait for ever
            raise


def _address(context: Any, builder: Any, signature: Any, given: Any) -> Any:
    words = context.make_array(signature.args[0])(context, builder, given[0])
    return builder.gep(words.data, [given[1]])


@intrinsic  # type: ignore[untyped-decorator]
def _publish(typing: Any, words: Any, place: Any, value: Any) -> Any:
    """words[place] = value, after all earlier writes."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        builder.store_atomic(given[2], _address(context, builder, signature, given), "release", 8)

    return types.void(words, types.int64, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def _observe(typing: Any, words: Any, place: Any) -> Any:
    """words[place], before all later reads."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.load_atomic(_address(context, builder, signature, given), "acquire", 8)

    return types.int64(words, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def _give_way(typing: Any) -> Any:
    """Let another thread have this core, in case it is the one that is waited for."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        kind = ir.FunctionType(ir.IntType(32), [])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "sched_yield"), [])

    return types.void(), generate


@inlined
def add_up(team: Team, words: np.ndarray) -> None:
    """Replace `words` by their sums over the team."""
    if len(team.turns) == 1:
        return
    own = team.turns[team.member]
    turn = own[TURN] + 1
    mail = team.mail[turn & 1]
    for at in range(len(words)):
        mail[team.member, U(at)] = words[U(at)]
    _publish(own, TURN, turn)
    for other in range(len(team.turns)):
        n_looks = 0
        while _observe(team.turns[other], TURN) < turn and not _observe(own, GIVEN_UP):
            n_looks += 1
            if n_looks > PATIENCE:
                _give_way()
        for at in range(len(words) if other != team.member else 0):
            words[U(at)] += mail[other, U(at)]
