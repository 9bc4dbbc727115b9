"""The kernels that decide and write replies, against plain arithmetic and dictionaries."""

import struct

import numpy as np
import pytest

import pet
from pet.decisions.costs import CostTable, RowCost
from pet.decisions.decider import surcharges
from pet.scoring.encoded_json import dumps, reply_opening, whole_reply


def test_expected_costs_are_the_weighted_sums():
    draw = np.random.default_rng(0)
    by_row = RowCost(column="sum", times=0.5, plus=-2)
    costs = CostTable(
        "abc", {"go": {"a": 1, "b": by_row, "c": -3}, "stay": dict.fromkeys("abc", 2)}
    )
    chances, amounts = draw.dirichlet([1] * 3, 50), {"sum": draw.normal(size=50)}
    sums = [(costs.of_action(action, amounts, 50) * chances).sum(axis=1) for action in (0, 1)]
    np.testing.assert_allclose(costs.expected(chances, amounts), np.transpose(sums), 1e-12)


def test_tie_breakers_are_splitmix_of_the_features():
    def mixed(bits):
        bits %= 2**64
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
        return bits ^ bits >> 31

    hashed = 0
    for value in (1.5, np.inf, 0.0):
        hashed = mixed(hashed + int.from_bytes(struct.pack(">d", value)) + 1)
    added = surcharges(["free", "dear"], {"dear": 2}, 0.5, np.array([[1.5], [np.nan], [-0.0]]))
    assert added.tolist() == [[0, 2 + 0.5 * (mixed(hashed + 2) / 2.0**64)]]


@pytest.mark.parametrize("n_rows", [0, 1, 5, 2500])
@pytest.mark.parametrize("gap_every", [2, 333])
def test_a_reply_is_the_text_of_its_dictionary(n_rows, gap_every):
    odd = 'é"\x01%'
    model = pet.learner("c4.4").fit({"x": range(40)}, [odd] * 20 + ["b"] * 20).model_
    rows = [{"x": at % 40 if (at + 1) % gap_every else None} for at in range(n_rows)]
    costs = {odd: {odd: 0, "b": 1e-9}, "other": {odd: 1e-9, "b": 0}}
    for results in model.score(rows), model.rank(rows, "b"), model.decide(rows, costs):
        for results.logged_as in None, "0abc":
            assert whole_reply(reply_opening({}, results), [results]) == dumps(results.to_dict())
