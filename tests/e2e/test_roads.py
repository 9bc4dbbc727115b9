"""Untidy rows get one answer, or one error, down every road, alone and in company."""

import io
import json
from contextlib import redirect_stderr
from datetime import date, timedelta

import httpx
import mlflow.pyfunc
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pet
import registry
from pet_cli.main import app
from tests.support.processes import pet_service
from tests.support.stores import files_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # pyfunc's, of unknown values

N = 600
REFUSED = object()
# For each feature, what a cell means and the ways to write that.
MEANINGS = {
    "ratio": [
        (1.234, [1.234, "1.234", " 1.234 ", "1.234e0", float(np.float32(1.234))]),
        (2.0, [2, 2.0, "2", "+2.0"]),
        (None, [None, "", "n/a", "?", -999, "-999", "-999.0"]),
        (900.5, [900.5, "900.5"]),
        (REFUSED, ["lots", "inf", "1.2.3"]),
    ],
    "income": [
        (41200, [41200, "41200", "41,200", "41 200", "41,200.00"]),
        (None, [None, "NA", -999]),
        (REFUSED, ["41k"]),
    ],
    "opened": [
        ("2023-02-11", ["2023-02-11", "02/11/2023", "11 Feb 2023", "2023-02-11 02:00 GMT+2"]),
        ("2023-11-25", ["11/25/2023", "Nov 25, 2023"]),
        (None, [None, "-", "-999"]),
        (REFUSED, ["2023-02-30", "2023-02-11 02:00 IST"]),
    ],
    "home": [
        ("own", ["own", "OWN", " own ", "own."]),
        ("rent", ["rent", "Rent"]),
        (None, [None, "", "NA", "\\N", -999]),
        ("boat", ["boat"]),
    ],
    "owner": [(1, [1, True, "true", "1"]), (0, [0, False, "FALSE", "0.0"])],
}
COMPANY = [
    {"ratio": 0.5, "income": 30000, "opened": "2023-05-01", "home": "own", "owner": 0},
    {"ratio": "2.25", "income": "55,000", "opened": "06/20/2023", "home": "rent", "owner": "1"},
] * 5


def training_table():
    random = np.random.default_rng(0)
    ratio, income = random.uniform(0.1, 3, N).round(3), random.integers(20, 99, N) * 1000
    day, home = random.integers(365, size=N), random.choice(["own", "rent", "NA"], N)
    owner, gap = random.integers(2, size=N), random.random(N) < 0.1
    risk = ratio - income / 40000 + day / 200 + (home == "rent") - owner + 2 * gap
    return pl.DataFrame(
        {
            "ratio": np.where(gap, -999, ratio),
            "income": [f"{each:,}" for each in income],
            "opened": [f"{date(2023, 1, 1) + timedelta(int(each)):%m/%d/%Y}" for each in day],
            "home": home,
            "owner": owner,
            "y": np.where(risk + random.normal(size=N) > 0.7, "bad", "good"),
        }
    )


def command(*arguments):
    with redirect_stderr(io.StringIO()):
        app([*map(str, arguments)], standalone_mode=False)


def texts(rows):
    cells = [{name: None if v is None else str(v) for name, v in row.items()} for row in rows]
    return pl.DataFrame(cells, dict.fromkeys(MEANINGS, pl.String))


def saved(rows, form):
    out = io.BytesIO()
    if form == "jsonl":
        return "".join(json.dumps(row) + "\n" for row in rows).encode()
    if form == "xlsx":
        book = openpyxl.Workbook()
        for cells in [list(MEANINGS), *(list(row.values()) for row in rows)]:
            book.active.append(cells)
        book.save(out)
    elif form in ("csv", "tsv"):
        texts(rows).write_csv(out, separator="," if form == "csv" else "\t")
    else:
        getattr(texts(rows), "write_parquet" if form == "parquet" else "write_ipc")(out)
    return out.getvalue()


@pytest.fixture(scope="module")
def roads(new_home, tmp_path_factory):
    """The model, and for each road a function from rows to the probabilities of `bad`."""
    home, folder = new_home(), tmp_path_factory.mktemp("roads")

    def by_command(form):
        def score(rows):
            (file := folder / f"rows.{form}").write_bytes(saved(rows, form))
            command("score", "x@v1", file, "-o", folder / "out.parquet")
            return pl.read_parquet(folder / "out.parquet")["p_bad"]

        return score

    def post(path, **request):
        reply = http.post(path, **request)
        if reply.status_code == 422:
            raise pet.PetError(reply.json()["detail"])
        return reply.raise_for_status().json()

    def native(**request):
        results = post("/v1/models/x@v1/score", **request)["results"]
        return [result["probabilities"]["bad"] for result in results]

    def by_body(form, media):
        return lambda rows: native(content=saved(rows, form), headers={"Content-Type": media})

    def invocations(rows):
        reply = post("/v1/models/x@v1/invocations", json={"dataframe_records": rows})
        return [each["bad"] for each in reply["predictions"]]

    def infer(rows):
        inputs = [
            {
                "name": name,
                "shape": [len(rows)],
                "datatype": "BYTES",
                "data": [r[name] for r in rows],
            }
            for name in MEANINGS
        ]
        return post("/v2/models/x/versions/1/infer", json={"inputs": inputs})["outputs"][0]["data"][
            ::2
        ]

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PET_HOME", str(home))
        training_table().write_csv(file := folder / "train.csv")
        command("train", file, "--target=y", "--name=x", "--missing=-999", "--trees=20")
        model, pyfunc = registry.load_model("x@v1"), mlflow.pyfunc.load_model(str(files_of("x", 1)))
        with pet_service(folder) as server, httpx.Client(base_url=server.url, timeout=60) as http:
            yield (
                model,
                {
                    "Python": lambda rows: model.predict_proba(rows)[:, 0],
                    "pandas": lambda rows: model.predict_proba(pd.DataFrame(rows))[:, 0],
                    "polars": lambda rows: model.predict_proba(texts(rows))[:, 0],
                    "pyfunc": lambda rows: pyfunc.predict(pd.DataFrame(rows, dtype=object))["bad"],
                    "JSON body": lambda rows: native(json={"rows": rows}),
                    "CSV body": by_body("csv", "text/csv"),
                    "Parquet body": by_body("parquet", "application/vnd.apache.parquet"),
                    "JSON Lines body": by_body("jsonl", "application/x-ndjson"),
                    "MLflow's protocol": invocations,
                    "the inference protocol": infer,
                    **{
                        form: by_command(form)
                        for form in ("csv", "tsv", "parquet", "arrow", "jsonl", "xlsx")
                    },
                },
            )


def cells(name):
    pairs = [(meaning, cell) for meaning, spellings in MEANINGS[name] for cell in spellings]
    return st.sampled_from(pairs)


@settings(max_examples=20)
@given(st.fixed_dictionaries({name: cells(name) for name in MEANINGS}), st.booleans())
def test_one_answer_or_one_error(roads, drawn, in_company):
    model, roads = roads
    meant, written = ({name: drawn[name][side] for name in MEANINGS} for side in (0, 1))
    rows = [*COMPANY[:3], written, *COMPANY[3:]] if in_company else [written]
    place, refused = 3 * in_company, [name for name in meant if meant[name] is REFUSED]
    for name, road in roads.items():
        if refused:
            with pytest.raises(pet.PetError, match=f"row {place}.*column '({'|'.join(refused)})'"):
                road(rows)
        else:
            found = list(road(rows))
            assert len(found) == len(rows), name
            digits = 1e-7 if name == "xlsx" else 1e-12  # a sheet is written with only 16
            expected = model.predict_proba([meant])[0, 0]
            assert found[place] == pytest.approx(expected, abs=digits), name


def untidy_table(seed):
    random = np.random.default_rng(seed)
    rows = int(random.integers(60, 150))
    ratio = random.uniform(0.1, 3, rows).round(2)
    is_bad = ratio + random.normal(size=rows) > 1.5
    days = random.integers(365, size=rows).tolist()
    return pl.DataFrame(
        {
            "id": np.arange(rows) + int(random.integers(1000)),
            "ratio": pl.Series(np.where(random.random(rows) < 0.1, np.nan, ratio)).fill_nan(None),
            "rank": random.permutation(rows),
            "rate": [f"{each:.1f}%" for each in random.uniform(3, 30, rows)],
            "opened": [f"{date(2023, 1, 1) + timedelta(day)}" for day in days],
            "region": random.choice(["north", "North", " north ", "south", "SOUTH", "?"], rows),
            "branch": random.choice(["01234", "00077", "12345"], rows),
            "note": [f"customer {row} wrote to us about a charge" for row in range(rows)],
            "y": np.where(is_bad, "bad", random.choice(["good"] * 9 + ["Good", "n/a"], rows)),
        }
    )


def write_excel(table, path):
    book = openpyxl.Workbook()
    for cells in [table.columns, *table.rows()]:
        book.active.append(cells)
    book.save(path)


WRITERS = {
    "csv": pl.DataFrame.write_csv,
    "xlsx": write_excel,
    "jsonl": pl.DataFrame.write_ndjson,
    "parquet": pl.DataFrame.write_parquet,
    "arrow": pl.DataFrame.write_ipc,
}


@pytest.mark.usefixtures("no_charts")
@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.thorough)])
@pytest.mark.thorough
def test_one_table_trains_one_model_down_every_road(home, tmp_path, seed):
    table = untidy_table(seed)
    rows = table.drop("y")
    learner = pet.learner("bag", n_estimators=5)
    models = [
        learner.fit(each, table["y"]).model_ for each in (rows, rows.to_pandas(), rows.to_dicts())
    ]
    for form, write in WRITERS.items():
        write(table, file := tmp_path / f"table.{form}")
        command("train", file, "--target=y", "--name=x", "--method=bag", "--trees=5")
        models.append(registry.load_model("x@challenger"))
    assert models[0].schema.kinds == {
        **dict.fromkeys(["ratio", "rank", "rate"], "numeric"),
        "opened": "date",
        **dict.fromkeys(["region", "branch"], "categorical"),
    }
    assert len(models[0].schema.features[4].categories) == len(models[0].classes) == 2
    for model in models:
        assert model.schema == models[0].schema
        assert model.checksum == models[0].checksum


@pytest.mark.usefixtures("no_charts")
def test_a_leak_is_said_once(home, tmp_path, capsys):
    table = training_table().select("ratio", "y", later="y")
    table.write_csv(file := tmp_path / "leak.csv")
    app(["train", str(file), "--target=y", "--name=x", "--method=c4.4"], standalone_mode=False)
    said = capsys.readouterr().err
    assert said.count("'later' gives the label away") == 1
