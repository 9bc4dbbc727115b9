"""Identifiers are told from quantities and useful codes by their values."""

import uuid

import numpy as np
import polars as pl
import pytest

from pet.training.identifiers import screen_columns

N = 600
ROWS = np.arange(N)


def texts(pattern, numbers):
    return [pattern.format(number) for number in numbers]


IDENTIFIERS = {
    "row number": lambda rng: ROWS + 1,
    "as floats": lambda rng: ROWS + 5000.0,
    "with gaps": lambda rng: np.sort(rng.choice(3 * N, N, replace=False)),
    "with wide gaps": lambda rng: rng.integers(1, 200, N).cumsum(),
    "in tens": lambda rng: 10 * ROWS,
    "shuffled": lambda rng: rng.choice(2 * N, N, replace=False) + 1000,
    "seven digits": lambda rng: rng.integers(10**6, 2 * 10**6, N),
    "any length": lambda rng: rng.integers(2**64, size=N, dtype=np.uint64),
    "cards": lambda rng: rng.choice([4, 5], N) * 10**15 + rng.integers(10**9, size=N),
    "uuid": lambda rng: [str(uuid.UUID(bytes=rng.bytes(16))) for _ in ROWS],
    "padded": lambda rng: texts("C{:06}", ROWS),
}
CUSTOMERS = {
    "in runs": lambda rng: ROWS // 5 + 1,
    "shuffled": lambda rng: rng.permutation(ROWS // 3 + 33_918_931),
    "drawn": lambda rng: rng.choice(rng.integers(10**8, 10**9, 150), N),
    "text": lambda rng: texts("C{:06}", rng.integers(150, size=N)),
    "hash": lambda rng: rng.choice([rng.bytes(16).hex() for _ in range(150)], N),
}
FEATURES = [
    ("x", lambda rng: rng.lognormal(11, 0.6, N).round()),
    ("x", lambda rng: np.sort(rng.lognormal(15, 1, N).round())),
    ("x", lambda rng: np.sort(rng.normal(3000, 400, N).round())),
    ("x", lambda rng: rng.integers(20_000, 90_000, N)),
    ("x", lambda rng: rng.integers(300, 850, N)),
    ("x", lambda rng: np.sort(rng.integers(18, 80, N))),
    ("x", lambda rng: rng.lognormal(14, 0.6, N // 3).round().repeat(3)),
    ("x", lambda rng: 1_700_000_000 + 3600 * ROWS),
    ("x", lambda rng: rng.integers(1_600_000_000_000, 1_700_000_000_000, N)),
    ("x", lambda rng: [int(str(np.datetime64("2020-01-01") + d).replace("-", "")) for d in ROWS]),
    ("amountCents", lambda rng: rng.integers(10**6, 10**7, N)),
    ("product_id", lambda rng: 5000 + 7 * rng.integers(30, size=N)),
    ("product_id", lambda rng: texts("P{:08}", rng.integers(30, size=N))),
    ("account_no", lambda rng: 5000 + 7 * rng.integers(30, size=N)),
    ("LOAN", lambda rng: 100 * np.sort(rng.lognormal(5, 0.5, N).round())),
    ("week_no", lambda rng: ROWS // 12 + 1),
    ("number_of_loans", lambda rng: rng.geometric(0.05, N)),
    ("zip_no", lambda rng: rng.choice(rng.integers(10_000, 99_999, 150), N)),
    ("job_title", lambda rng: texts("job{}", rng.integers(200, size=N))),
]


def screened(name, values, labels=None, has_group=False):
    labels = np.arange(len(values)) % 2 if labels is None else labels
    frame = pl.DataFrame({"other": np.full(len(values), 0.5), name: values})
    kept, remarks = screen_columns(frame, labels, (), has_group)
    return name in kept, " ".join(remarks)


@pytest.mark.parametrize("kind", IDENTIFIERS)
def test_an_identifier_is_left_out_whatever_its_name(kind):
    kept, said = screened("x", IDENTIFIERS[kind](np.random.default_rng(0)), ROWS // 400)
    assert not kept
    assert said == "Left out 'x': it is an identifier. --categorical or --numeric would keep it."


@pytest.mark.parametrize("kind", CUSTOMERS)
def test_a_repeating_identifier_is_left_out_with_advice(kind):
    values = CUSTOMERS[kind](np.random.default_rng(0))
    kept, said = screened("x", values)
    assert not kept
    assert "--group x" in said
    assert "--group" not in screened("x", values, has_group=True)[1]


@pytest.mark.parametrize(("name", "make"), FEATURES)
def test_quantities_and_codes_are_kept(name, make):
    values = make(np.random.default_rng(0))
    for rows in (12, 40, N) if name == "x" else (N,):
        assert screened(name, values[:rows]) == (True, "")


def test_long_even_numbers_are_kept_if_their_size_tells_the_class():
    rng = np.random.default_rng(0)
    values = rng.integers(10**6, 10**7, N)
    assert screened("x", values, (rng.random(N) < values / 1e7).astype(int))[0]


def test_no_feature_of_a_real_table_is_left_out(data):
    for path in data.glob("large/*.parquet"):
        table = pl.read_parquet(path)
        labels = table.drop_in_place("class").rank("dense").to_numpy()
        assert screen_columns(table, labels, (), False) == (table.columns, []), path.name
