from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from pet.errors import PetError
from pet.records.outcomes import FATES, Outcomes


def day(number):
    return datetime(2026, 1, 1, 9, tzinfo=UTC) + timedelta(days=int(number) - 1)


@pytest.fixture
def join(tmp_path):
    def run(text, ids, days=None, **options):
        (path := tmp_path / "outcomes.csv").write_text(text)
        times = [day(n) for n in days or range(1, len(ids) + 1)]
        names = [f"d{n}" for n in range(len(ids))]
        records = pl.DataFrame({"decision_id": names, "id": ids, "time": times})
        found = Outcomes(path, "y", ("bad", "good"), records.iter_slices(7), **options)
        assert sum(found.counts[fate] for fate in FATES) == found.counts.pop("rows")
        return found.label(records)["y"].to_list(), dict(+found.counts)

    return run


def test_each_row_of_the_file_is_accounted_for(join):
    text = "ID;Y\na;bad\na;GOOD\nb;bad \nb;bad\nz;bad\nc;\n;bad\nc;NA\n"
    labels, counts = join(text, ["a", "b", "c", None])
    assert labels == ["good", "bad", None, None]
    assert counts == {"joined": 2, "repeated": 1, "corrected": 1, "unmatched": 1, "blank": 3}


def test_ids_match_as_spreadsheets_change_them_unless_that_is_ambiguous(join):
    text = "id,y\n123,bad\n1.0,good\n007,bad\n5,good\n08,bad\n0,good\n"
    labels, counts = join(text, ["00123", "1", "7", "05", "005", "8", "08", "000"])
    assert labels == ["bad", "good", "bad", None, None, None, "bad", "good"]
    assert counts == {"joined": 5, "ambiguous": 1, "respelled": 3}


def test_an_outcome_counts_once_and_in_one_period(join):
    assert join("id,y\na,bad\n", ["a", "a"]) == ([None, "bad"], {"joined": 1, "rescored": 1})
    assert join("id,y\na,bad\n", ["a", "a"], until=day(2)) == ([None, None], {"other_period": 1})
    assert join("decision_id,id,y\nd0,a,bad\n", ["a", "a"]) == (["bad", None], {"joined": 1})


def test_times_choose_the_correction_and_the_decision(join):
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
def test_a_faulty_file_is_refused(join, text, problem):
    with pytest.raises(PetError, match=problem):
        join(text, ["a"])


def test_the_join_agrees_with_a_plain_one(join):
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
