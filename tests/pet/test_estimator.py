"""The rules for rows, and the scikit-learn face."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import check_estimator

import pet
from pet.learners.hyperparameters import Hyperparameters
from pet.learners.methods import METHODS
from tests.support.tables import ROW, loans

ROADS = {
    "one row": lambda rows: rows,
    "many rows": lambda rows: rows * 10,
    "pandas": pd.DataFrame,
    "many in pandas": lambda rows: pd.DataFrame(rows * 10),
    "many in polars": lambda rows: pl.DataFrame(rows * 10),
}
roads = pytest.mark.parametrize("road", ROADS.values(), ids=ROADS)


@roads
@pytest.mark.parametrize(
    "row",
    [
        dict(reversed(ROW.items())) | {"extra": "x"},
        {f" {name.upper()}": value for name, value in ROW.items()},
        ROW | {"age": "41", "income": " 5.20005e4 ", "amount": 1200.0, "region": " NORTH "},
    ],
)
def test_other_spellings_give_the_same_answer(fitted, road, row):
    [result, *_] = fitted.model_.score(road([row]), strict=True).probabilities
    assert np.array_equal(result, fitted.predict_proba([ROW])[0])


@roads
@pytest.mark.parametrize("value", ["forty", "inf", float("inf"), True, "1,5", "1_000"])
def test_a_bad_number_names_its_row_and_column(fitted, road, value):
    with pytest.raises(pet.RowError, match="row 0, column 'age'"):
        fitted.predict_proba(road([ROW | {"age": value}]))


@roads
def test_an_absent_feature_is_named(fitted, road):
    with pytest.raises(pet.PetError, match=r"'age'.*absent"):
        fitted.predict_proba(road([{k: v for k, v in ROW.items() if k != "age"}]))


@roads
def test_unseen_and_unexpectedly_missing_values_warn(fitted, road):
    model = fitted.model_
    unseen, gap = (model.score(road([ROW | {"region": value}])) for value in ("mars", None))
    assert np.allclose(unseen.probabilities, gap.probabilities)
    assert "'mars' was not seen" in unseen.warnings[0][0]
    assert "never was in training" in gap.warnings[0][0]
    for value in (None, float("nan"), ""):
        assert not model.score(road([ROW | {"income": value}])).warnings
    with pytest.raises(pet.RowError, match="column 'region'"):
        model.score(road([ROW | {"region": "mars"}]), strict=True)


def test_duplicate_columns_are_refused(fitted):
    with pytest.raises(pet.PetError, match="duplicate"):
        fitted.predict_proba(pd.DataFrame([[*ROW.values(), 1]], columns=[*ROW, "age"]))


def test_categories_match_by_value():
    codes = ["3", "01234", "1234", "NA", "None", "a", "A"]
    fitted = pet.learner("id3", categorical="code").fit({"code": codes * 3}, list(range(7)) * 3)
    rows = [{"code": value} for value in (3, 3.0, "3.0", "01234", 1234, "NA", "none", "a", "A")]
    assert fitted.predict(rows).tolist() == [0, 0, 0, 1, 2, 3, 4, 5, 6]
    reordered = pd.DataFrame({"code": pd.Categorical(codes * 2, categories=codes[::-1])})
    assert fitted.predict(reordered).tolist() == list(range(7)) * 2


def test_classes_are_text_in_replies_and_the_callers_own_in_scikit_learn():
    fitted = pet.learner("c4.4").fit(np.arange(12.0)[:, None], np.repeat([10.0, 2.0, 1.0], 4))
    assert fitted.model_.classes == ("1", "2", "10")
    assert fitted.classes_.tolist() == [1.0, 2.0, 10.0]
    texts = pet.learner("c4.4").fit(np.arange(12.0)[:, None], np.repeat(["10", "2", "1"], 4))
    assert texts.classes_.tolist() == ["1", "10", "2"]
    assert texts.predict([[0.0]]).tolist() == ["10"]


@pytest.mark.parametrize(
    ("frame", "labels", "message"),
    [
        (pl.DataFrame({"a": []}), [], "nothing to learn"),
        ({"a": [1, 2]}, ["x", "x"], "only one class"),
        ({"a": [1, 2]}, [None, None], "no row has a label"),
        ({"a": [1, 2]}, ["x"], "2 rows but 1"),
        ({"a": [1, float("inf")]}, ["x", "y"], "row 1, column 'a'"),
    ],
)
def test_tables_that_cannot_be_learned(frame, labels, message):
    with pytest.raises(pet.PetError, match=message):
        pet.learner().fit(frame, labels)


def test_an_option_of_another_method_is_refused():
    with pytest.raises(pet.PetError, match="no option 'max_leaves'"):
        pet.learner("c4.4", max_leaves=5)


WEIGHT_CHECK = "check_sample_weight_equivalence_on_dense_data"


@pytest.mark.parametrize("method", METHODS)
def test_scikit_learns_checks(method):
    size = {"n_estimators": 20} if method in ("auto", "bag", "c4.4-b", "c4.5-b") else {}
    size |= {"calibrate": False} if method == "tree" else {}  # a sixth of the time
    expected = {WEIGHT_CHECK: "rows are sampled and counted, whatever their weights"}
    results = check_estimator(
        pet.learner(method, **size),
        expected_failed_checks={} if "id3" in method else expected,
        on_skip=None,
        on_fail=None,
    )
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert not failed
    assert len(results) > 40


def test_pipelines_and_searches(fitted):
    frame = loans(500).to_pandas()
    labels = frame.pop("outcome")
    pipeline = make_pipeline(FunctionTransformer(), pet.learner("c4.4"))
    search = GridSearchCV(pipeline, {"petclassifier__min_cases": [2, 400]}, scoring="roc_auc")
    assert search.fit(frame, labels).best_params_ == {"petclassifier__min_cases": 2}
    assert cross_val_score(pet.learner(n_estimators=20), frame, labels, cv=2).min() > 0.6
    assert pickle.loads(pickle.dumps(fitted)).model_.checksum == fitted.model_.checksum


def test_feature_importances_follow_the_input_columns():
    random = np.random.default_rng(0)
    a, noise, idle = random.normal(size=(3, 1500))
    table = {"row": np.arange(1500), "idle": idle, " A": a, "dropped": noise, "b": a + 0.1 * noise}
    labels = random.random(1500) < 1 / (1 + np.exp(-3 * noise))
    fitted = pet.learner(n_estimators=24, drop="dropped").fit(table, labels)
    assert fitted.model_.correction.derivation.features
    shares = dict(zip(table, fitted.feature_importances_, strict=True))
    assert sum(shares.values()) == pytest.approx(1)
    assert shares["row"] == shares["dropped"] == 0
    assert min(shares[" A"], shares["b"]) > 2 * shares["idle"] > 0


def test_feature_importances_of_an_array_of_one_leaf_and_of_no_fit():
    labels = np.arange(40) % 2
    rows = np.column_stack([np.ones(40), labels + 0.5])
    assert pet.learner("c4.5").fit(rows, labels).feature_importances_.tolist() == [0, 1]
    assert pet.learner("c4.5").fit(rows[:, :1], labels).feature_importances_.tolist() == [0]
    assert not hasattr(pet.learner(), "feature_importances_")


def test_the_classifier_takes_every_option_of_the_learners():
    options = {name for name, field in Hyperparameters.model_fields.items() if not field.exclude}
    assert options - pet.learner().get_params().keys() == {"seed", "constraints"}
