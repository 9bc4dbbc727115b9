from datetime import UTC, datetime, timedelta
from io import BytesIO

import numpy as np
import polars as pl
import pytest

from pet.decision_log.outcomes import FATES, Outcomes, Term
from pet.errors import PetError
from pet.sources.read_options import ReadOptions
from pet.sources.source import TableFile


def day(number):
    return datetime(2026, 1, 1, 9, tzinfo=UTC) + timedelta(days=int(number) - 1)


def records_of(ids, days=None, versions=1, actions=None):
    times = [day(n) for n in days or range(1, len(ids) + 1)]
    names = [f"d{n}" for n in range(len(ids))]
    columns = {"decision_id": names, "id": ids, "time": times}
    return pl.DataFrame(columns | {"version": versions, "action": actions})


def joined(text, records, **options):
    table = text and TableFile(BytesIO(text.encode()), ReadOptions())
    return Outcomes(table, "y", ("bad", "good"), records.iter_slices(7), **options)


def join(text, ids, days=None, **options):
    records = records_of(ids, days)
    found = joined(text, records, **options)
    assert sum(found.counts[fate] for fate in FATES) == found.counts.pop("rows")
    return found.labels(records).to_list(), dict(+found.counts)


def test_each_row_of_the_file_is_accounted_for():
    text = "ID;Y\na;bad\na;GOOD\nb;bad \nb;bad\nz;bad\nc;\n;bad\nc;NA\n"
    labels, counts = join(text, ["a", "b", "c", None])
    assert labels == ["good", "bad", None, None]
    assert counts == {"joined": 2, "repeated": 1, "corrected": 1, "unmatched": 1, "blank": 3}


def test_ids_match_as_spreadsheets_change_them_unless_that_is_ambiguous():
    text = "id,y\n123,bad\n1.0,good\n007,bad\n5,good\n08,bad\n0,good\n"
    labels, counts = join(text, ["00123", "1", "7", "05", "005", "8", "08", "000"])
    assert labels == ["bad", "good", "bad", None, None, None, "bad", "good"]
    assert counts == {"joined": 5, "ambiguous": 1, "respelled": 3}


def test_an_outcome_counts_once_and_in_one_period():
    assert join("id,y\na,bad\n", ["a", "a"]) == ([None, "bad"], {"joined": 1, "rescored": 1})
    assert join("id,y\na,bad\n", ["a", "a"], until=day(2)) == ([None, "bad"], {"other_period": 1})
    assert join("decision_id,id,y\nd0,a,bad\n", ["a", "a"]) == (["bad", None], {"joined": 1})


def test_times_choose_the_correction_and_the_decision():
    text = "id,y,date\na,good,2026-02-01\na,bad,2026-01-02\nb,bad,2025-01-01\nc,bad,2026-06-01\n"
    labels, counts = join(text, list("aaabbc"), until=day(9))
    assert labels == [None, "good", None, "bad", None, "bad"]
    assert counts == {"joined": 3, "corrected": 1, "rescored": 2, "early": 1, "late": 1}


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("id,y\na,bad\nb,open\n", r"line 3.*'open' is not one of the classes"),
        ("key,y\na,bad\n", "no column 'id' or 'decision_id'"),
        ("id,z\na,bad\n", "no target column 'y'"),
        ("id,y\n1.23457E+17,bad\n", "lost digits"),
        ("id,y,time\na,bad,soon\n", "not a date"),
    ],
)
def test_a_faulty_file_is_refused(text, problem):
    with pytest.raises(PetError, match=problem):
        join(text, ["a"])


def test_the_join_agrees_with_a_plain_one():
    random = np.random.default_rng(0)
    ids, days = random.integers(60, size=150).tolist(), random.permutation(150).tolist()
    rows = [
        (random.integers(80), random.choice(["bad", "good"]), when)
        for when in random.integers(150, size=120)
    ]
    expected = [None] * len(ids)
    for key in set(ids):
        if own := sorted((row for row in rows if row[0] == key), key=lambda row: row[2]):
            made = sorted(when for each, when in zip(ids, days, strict=True) if each == key)
            before = [when for when in made if when <= own[0][2]]
            expected[days.index(before[-1] if before else made[0])] = own[-1][1]
    text = "".join(f"{key},{label},{day(when).isoformat()}\n" for key, label, when in rows)
    assert join(f"id,y,time\n{text}", list(map(str, ids)), days)[0] == expected


DAY_5 = day(5).timestamp() * 1000
# Version 1 is the champion until day 5, and version 2 after it. Version 3 is a canary from then.
TRAFFIC = [Term(1, 0, DAY_5, True), Term(2, DAY_5, np.inf, True), Term(3, DAY_5, np.inf, False)]


@pytest.mark.parametrize("text", [None, "id,y\na,bad\n", "id,y\nother,bad\n"])
@pytest.mark.parametrize(
    ("days", "versions", "actions", "acted_on"),
    [
        ([1, 2], [1, 1], ["no", "no"], 1),  # a retry
        ([1, 2], [1, 1], ["yes", None], 0),  # scored again
        ([1, 2, 3], [2, 1, 2], ["yes", None, "yes"], 1),  # trials of the champion to be
        ([6, 7], [2, 1], ["yes", "yes"], 0),  # a trial of the champion that was
        ([6, 7], [3, 4], ["yes", "yes"], 0),  # a canary's decision, and a trial
        ([6, 7], [2, 3], ["yes", "yes"], 0),  # a trial of the canary
    ],
)
def test_one_record_of_an_id_was_acted_on(text, days, versions, actions, acted_on):
    records = records_of(["a"] * len(days), days, versions, actions)
    found = joined(text, records, traffic=TRAFFIC)
    assert found.acted_on(records).arg_true().to_list() == [acted_on]
    labelled = found.labels(records).is_not_null().arg_true().to_list()
    assert labelled == ([acted_on] if text and "a,bad" in text else [])


def test_a_version_without_traffic_is_on_trial_unless_it_is_seen_to_be_in_use():
    records = records_of(["a", None, "b", "c", None], [1] * 5, [1, 1, 4, 4, 4])

    def acted_on(text, **options):
        return joined(text, records, **options).acted_on(records).sum()

    assert acted_on("id,y\na,bad\n", traffic=TRAFFIC) == 2
    assert acted_on("id,y\nb,bad\n", traffic=TRAFFIC) == 5
    assert acted_on(None, traffic=TRAFFIC, pinned=[4]) == 5
    assert acted_on(None) == 5


def test_an_outcome_by_decision_id_says_which_was_acted_on():
    records = records_of(list("aaabb"), [1, 2, 3, 4, 4])
    once = joined("decision_id,y\nd0,bad\n", records)
    assert once.acted_on(records).to_list() == [True, False, False, False, True]
    recurring = joined("decision_id,y\nd0,bad\nd1,good\n", records)
    assert recurring.acted_on(records).to_list() == [True, True, True, False, True]


def test_either_side_may_be_empty():
    assert join("id,y\n", ["a"]) == ([None], {})
    found = joined("id,y\na,bad\n", records_of(["a"]).clear())
    assert found.counts["unmatched"] == 1
    assert found.labels(records_of(["a"])).to_list() == [None]


def test_an_id_keeps_any_number_of_leading_zeros():
    ids = ["0" * 256 + "7", "0" * 257 + "7"]
    assert join(f"id,y\n{ids[0]},bad\n", ids) == (["bad", None], {"joined": 1})
