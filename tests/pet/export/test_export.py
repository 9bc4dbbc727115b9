"""Exports give the model's numbers or none, in ONNX Runtime, DuckDB and PostgreSQL."""

import doctest
import sys
from dataclasses import replace
from datetime import datetime

import numpy as np
import onnx
import polars as pl
import pytest

import pet
from pet.export import job, sql_query
from pet.export.probes import probe_rows
from pet.learners.methods import METHODS, applies
from pet.model.calibration import Calibrator
from pet.model.correction import Correction
from pet.model.derived import Derivation, Derived
from pet.model.linear import N_KNOTS, LinearTerm
from pet.trees.forest import join
from tests.pet.export.engines import in_duckdb, in_onnx, in_postgres
from tests.support import datasets, tables
from tests.support.data_servers import execute
from tests.support.paths import ROOT


def fit(method, rows, labels, **options):
    if applies("n_estimators", method):
        options.setdefault("n_estimators", 3)
    return pet.learner(method, **options).fit(rows, labels).model_


@pytest.fixture
def exported(tmp_path, postgres):
    """Gives a model's answers for some rows, which all three engines must share."""

    def answers(model, rows, setting="select"):
        as_onnx = pet.export_model(model, tmp_path / "model.onnx").path
        as_sql = pet.export_model(model, tmp_path / "model.sql").path
        onnx.checker.check_model(as_onnx, full_check=True)
        found = in_onnx(as_onnx, rows)
        for other in (in_duckdb(as_sql, rows), in_postgres(as_sql, rows, postgres, setting)):
            np.testing.assert_allclose(other, found, rtol=0, atol=1e-12)
        return found

    return answers


@pytest.fixture(scope="module")
def loans():
    table = tables.loans(300)
    return fit("bag", table.drop("outcome"), table["outcome"])


def assert_agrees(model, rows, answers, least=1.0):
    is_answered = ~np.isnan(answers[:, 0])
    assert is_answered.mean() >= least
    expected = model.predict_proba(rows.filter(is_answered))
    np.testing.assert_allclose(answers[is_answered], expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_passes_its_check(method, tmp_path):
    rows, labels = tables.mixed(1, n_classes=3)
    model = fit(method, rows, labels)
    export = pet.export_model(model, tmp_path / "model.onnx", data=rows)
    assert_agrees(model, rows, in_onnx(export.path, rows), least=0.5)
    assert export.unanswered == np.isnan(in_onnx(export.path, rows)[:, 0]).sum()


@pytest.mark.parametrize("method", ["bag", "c4.4"])
def test_stored_priors_are_applied(method, exported):
    rows, labels = tables.mixed(2, n_classes=3, gaps=0)
    model = replace(fit(method, rows, labels), priors=(0.9, 0.09, 0.01))
    assert_agrees(model, rows, exported(model, rows))


def corrected(n_classes):
    """A model whose correction's trees and linear term read every kind of derived feature."""
    random = np.random.default_rng(0)
    rows, labels = tables.sales(400, n_classes=n_classes)
    moments = pl.Series(random.integers(-(10**12), 2 * 10**12, 400)).cast(pl.Datetime("ms"))
    rows = rows.with_columns(
        pl.col("price") // 10 * 10,
        seen=moments.scatter(range(30), None),
        kind=pl.Series(random.choice(["a", "b", "c"], 400)).scatter(range(20, 60), None),
    )
    model = fit("bag", rows, labels, min_cases=40)
    features = (
        *(Derived(operation, (0, 1)) for operation in ("difference", "ratio")),
        *(Derived(part, (5,)) for part in ("weekday", "month", "day", "hour")),
        Derived("days", (2, 5)),
        Derived("rate", (3, 6), 1),
        Derived("count", (3, 6)),
    )
    keys = 256 * random.choice(np.prod(model.schema.n_categories[[3, 6]] + 1), 200, replace=False)
    derivation = Derivation(features, keys, random.integers(9, size=(200, n_classes)) * 1.0)
    n_lanes = n_classes if n_classes > 2 else 1
    linear = LinearTerm(
        knots=np.sort(random.uniform(0, 90, (7, N_KNOTS))),
        scores=np.sort(random.normal(size=(7, N_KNOTS))),
        slopes=random.normal(size=(7, n_lanes)) / 4,
        levels=random.normal(size=(7 + model.schema.n_categories.clip(0).sum(), n_lanes)) / 4,
        loadings=np.eye(7),
    )
    blend = Calibrator(0.7, 0.01, tuple(random.normal(size=n_classes)))
    values = np.zeros((model.forest.n_nodes, n_lanes))
    bias = np.zeros((7, n_classes))
    correction = Correction(
        model.forest, values, derivation, blend, model.frequencies, bias, linear
    )
    corrector = replace(model, correction=correction).corrector
    columns = corrector.extended(np.array([f.encode(rows[f.name]) for f in model.schema.features]))
    pairs = zip(corrector.schema.features, columns, strict=True)
    extended = {f.name: [f.decode(code) for code in codes] for f, codes in pairs}
    targets = [codes > np.nanquantile(codes, 0.4) for codes in columns[7:]]
    options = {"date": ["sold", "seen"], "calibrate": False}
    forest = join([fit("bag", extended, target, **options).forest for target in targets])
    assert set(forest.feature[forest.kind > 0]) >= set(range(7, 16))
    values = random.normal(size=(forest.n_nodes, n_lanes))
    return replace(model, correction=replace(correction, forest=forest, values=values)), rows


@pytest.mark.parametrize("n_classes", [2, pytest.param(4, marks=pytest.mark.thorough)])
def test_derived_features_and_the_linear_term(n_classes, exported):
    model, rows = corrected(n_classes)
    probes = probe_rows(model)
    rows = pl.concat([rows.cast(probes.schema), probes])
    answers = exported(model, rows)
    assert_agrees(model, rows, answers, least=0.9)
    assert not np.isnan(answers[:400]).any()


def test_a_row_that_the_model_averages_or_refuses_gets_no_answer(loans, exported):
    changes = [
        {"income": None},  # as in training
        {"income": float("nan")},
        {"region": "SOUTH"},
        {"age": None},
        {"region": "west"},
        {"region": "sOUTH"},
        {"region": "N/A"},
        {"income": float("inf")},
        {"income": 1e-320},
        dict.fromkeys(tables.ROW),
    ]
    rows = pl.DataFrame([tables.ROW | change for change in changes])
    answers = exported(loans, rows)
    assert_agrees(loans, rows[:3], answers[:3])
    assert np.isnan(answers[3:]).all()


def test_cells_are_read_as_the_model_reads_them(exported):
    random = np.random.default_rng(0)
    rows = pl.DataFrame(
        {
            "rate": random.integers(1, 12, 300) / 10,
            "debt": random.choice([-999, 5, 10, 20], 300),
            "branch": random.choice([1.0, 2.0, 3.0], 300),
            "owner": random.random(300) < 0.5,
        }
    )
    labels = random.integers(2, size=300)
    model = fit("c4.4", rows, labels, categorical=["branch", "owner"])
    narrow = rows.cast({"rate": pl.Float32})  # 1.1 is now above the threshold at 1.1
    np.testing.assert_allclose(exported(model, narrow), model.predict_proba(rows), atol=1e-12)
    model = fit("bag", rows, labels, missing=["-999"], min_cases=10)
    assert model.schema.features[1].marker_codes == (-999,)
    rows = rows.cast({"owner": pl.Int64})
    assert_agrees(model, rows, exported(model, rows))


def test_a_number_that_could_be_a_share_or_a_percentage_gets_no_answer(tmp_path):
    model = fit("c4.4", {"used": [f"{n}%" for n in range(100)]}, [0] * 50 + [1] * 50)
    path = pet.export_model(model, tmp_path / "model.onnx").path
    answers = in_onnx(path, pl.DataFrame({"used": [0.7, 70]}))
    assert np.isnan(answers[0]).all()
    np.testing.assert_allclose(answers[1:], model.predict_proba([{"used": "70%"}]))


def test_postgres_reads_moments_in_utc_to_the_millisecond(tmp_path, postgres):
    moments = [datetime(2024, 3, 1, 0, 0, 0, 1000 * n) for n in range(8) for _ in range(3)]
    model = fit("c4.4", {"at": moments}, [0] * 12 + [1] * 12)
    path = pet.export_model(model, tmp_path / "model.sql", table="risk.Loans").path
    execute(postgres, 'create schema risk; create table risk."Loans" (at timestamptz)')
    given = "('2024-03-01 02:00:00.0039+02'), ('2024-03-01 02:00:00.004+02'), ('infinity')"
    execute(postgres, f'insert into risk."Loans" values {given}')
    found = execute(postgres, f"select p_1 from ({path.read_text()}) as scored")
    assert found == [(pytest.approx(1 / 14),), (pytest.approx(13 / 14),), (None,)]


def test_names_and_categories_stay_text(exported):
    texts = ["it's", "a\\", "b\r\nc", "'); drop table input; --", "/* v0", "%s {0} $$ :a", "né"]
    rows = pl.DataFrame({'a "b"\n-- \\ {0} v1': texts * 6, "v0": range(42), "_0": [1, 2] * 21})
    labels = [f'"{n % 7 % 3}\n*/' for n in range(42)]
    model = fit("id3", rows, labels, categorical=[0])
    assert_agrees(model, rows, exported(model, rows, "set standard_conforming_strings = off"))


def test_a_tables_name_stays_text(loans, tmp_path):
    export = pet.export_model(loans, tmp_path / "model.sql", table='a"; --\nb')
    assert 'FROM "a""; --\nb" AS input' in export.path.read_text()


def test_postgres_does_not_compile_the_query(loans, tmp_path, postgres):
    path = pet.export_model(loans, tmp_path / "model.sql").path
    columns = "n as age, n as income, 'north' as region, n as amount"
    execute(postgres, f"create table input as select {columns} from generate_series(1, 200000) n")
    execute(postgres, "analyze input")
    [([plan],)] = execute(postgres, f"explain (format json) {path.read_text()}")
    assert plan["Plan"]["Total Cost"] < 100_000  # the default of jit_above_cost


@pytest.mark.parametrize("name", ["model.onnx", "model.sql"])
@pytest.mark.parametrize("fault", [lambda p: p + 2e-6, lambda p: p + float("nan")])
def test_a_mismatch_leaves_the_file_as_it_was(name, fault, tmp_path, monkeypatch):
    model = fit("c4.4", {"age": range(20)}, [0] * 10 + [1] * 10)
    wrong = list(map(fault, job.describe(model)))
    monkeypatch.setattr(job, "describe", lambda model: wrong)
    (tmp_path / name).write_text("before")
    with pytest.raises(pet.PetError, match="differs from the model"):
        pet.export_model(model, tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["before"]


@pytest.mark.parametrize(
    ("column", "classes", "name", "options", "message"),
    [
        ("a", "xy", "model.pmml", {}, "ends in .onnx or .sql"),
        ("a", "xy", "model.onnx", {"table": "loans"}, "--table is for SQL"),
        ("a", "xy", "model.sql", {"table": "pg_catalog.a"}, "DuckDB cannot run"),
        ("a", "xy", "model.sql", {"table": "risk."}, "not a table's name"),
        ("a", "xy", "model.sql", {"data": {"b": [1]}}, "'a'"),
        ("a", "xy", "model.sql", {"data": {"a": ["many"]}}, "row 0"),
        ("p_x", "xy", "model.sql", {}, "could not tell the columns"),
        ("a", ["x" * 70, "x" * 71], "model.sql", {}, "could not tell the columns"),
        ("a\0", "xy", "model.sql", {}, "NUL"),
        ("probabilities", "xy", "model.onnx", {}, "names the output"),
    ],
)
def test_refusals(column, classes, name, options, message, tmp_path):
    model = fit("c4.4", {column: range(20)}, sorted([*classes] * 10))
    with pytest.raises(pet.PetError, match=message):
        pet.export_model(model, tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


def test_text_is_refused_with_the_way_round(tmp_path):
    notes = {"note": [f"paid {word} again" for word in ("late", "early") * 30]}
    model = fit("auto", notes, [0, 1] * 30, text=["note"])
    with pytest.raises(pet.PetError, match=r"'note'.*--drop"):
        pet.export_model(model, tmp_path / "model.onnx")


@pytest.mark.parametrize("limit", ["MAX_VALUES", "MAX_DEPTH", "MAX_COLUMNS", "MAX_BYTES"])
def test_a_model_too_large_for_sql_is_sent_to_onnx(limit, loans, tmp_path, monkeypatch):
    monkeypatch.setattr(sql_query, limit, 2)
    with pytest.raises(pet.LimitError, match="export to ONNX"):
        pet.export_model(loans, tmp_path / "model.sql")


def test_a_missing_extra_is_named(loans, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "duckdb", None)
    monkeypatch.delitem(sys.modules, "pet.export.sql_query")
    monkeypatch.delattr("pet.export.sql_query")
    with pytest.raises(pet.PetError, match=r"needs duckdb; .* the extra 'export'"):
        pet.export_model(loans, tmp_path / "model.sql")


@pytest.mark.parametrize("folder", ["format-1/auto", "format-1/c4.4-b", "format-2/auto"])
def test_models_of_earlier_formats_pass_their_check(folder, tmp_path):
    model = pet.load(ROOT / "tests/fixtures" / folder)
    assert pet.export_model(model, tmp_path / "model.onnx").difference < 1e-9


def test_the_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = doctest.testmod(job)
    assert found.attempted and not found.failed


@pytest.mark.thorough
def test_a_wide_table_fits_postgres(exported):
    rows = pl.DataFrame(np.random.default_rng(0).normal(size=(1500, 300)).round(2))
    model = fit("auto", rows, rows.sum_horizontal() > 0, n_estimators=32)
    assert model.correction.linear
    assert_agrees(model, rows, exported(model, rows))


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("name", "method", "options"),
    [
        ("heloc", "auto", {}),
        ("kick", "auto", {}),
        ("shelter", "auto", {"categorical": ["Breed", "Color"]}),
        ("audiology", "auto", {}),
        ("credit", "c4.4-b", {}),
    ],
)
def test_real_tables(name, method, options, data, exported):
    train, test = datasets.load(data, name).split()
    model = pet.learner(method, **options).fit(train.features, train.labels).model_
    rows = test.features.head(3000).with_columns(pl.selectors.integer().cast(pl.Int64))
    assert_agrees(model, rows, exported(model, rows), least=0.8)
