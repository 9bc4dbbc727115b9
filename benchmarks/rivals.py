"""The default model beside four boosting libraries at their defaults: time, size and log-loss.

Everyone gets one thread and the same pandas frame, in the one form that all five take: text as
categories, a gap in text as a category of its own, and dates as numbers. Times are the
processor's, but for the two that compare one thread with two.
"""

import importlib
import json
import pickle
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
import polars as pl
from numba.core.event import install_recorder
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

import pet
from benchmarks.command_line import arguments, print_table
from benchmarks.peer_quality import scores
from benchmarks.timing import in_turn, timed
from pet.warming import compile_kernels
from tests.support.datasets import WITH_TEXT, load, text_columns

QUICK = ("german", "student", "churn", "heloc", "taiwan")
TABLES = (
    *QUICK,
    *("bank", "adult", "weather", "readmission", "amazon_access", "kick", "electricity"),
    *("shelter", "give_me_credit", "flights", "letter"),
)
MAX_SCORED, SINGLE_ROWS, WARMING_ROWS, ROUNDS = 20_000, 20, 500, 3
OURS, THREADS, FROM_DICT = "petserve", "petserve, 2 threads", "petserve, a dict"
READY_MADE = "YDF, ready-made"

Figures = dict[str, dict[str, float]]  # by entrant, then by measure
Call = Callable[[], Any]


class Library:
    """A classifier with scikit-learn's methods. Labels are numbers from 0."""

    name: str
    module: str  # imported before the clock starts
    model: Any
    compiles = False  # if so, it first fits a few rows untimed

    def fit(self, frame: Any, labels: np.ndarray) -> None:
        raise NotImplementedError

    def probabilities(self, frame: Any) -> np.ndarray:
        return np.asarray(self.model.predict_proba(frame))

    def calls(self, frame: Any) -> dict[str, Call]:
        """Each way to score these rows, with its input prepared."""
        return {self.name: partial(self.probabilities, frame)}

    def save(self, path: Path) -> None:
        path.write_bytes(pickle.dumps(self.model))


def _text_columns(frame: Any) -> list[str]:
    return list(frame.select_dtypes("category").columns)


class Petserve(Library):
    name, module, compiles = OURS, "pet", True

    def fit(self, frame: Any, labels: np.ndarray, n_jobs: int = 1) -> None:
        self.model = pet.learner(n_jobs=n_jobs).fit(frame, labels).model_

    def calls(self, frame: Any) -> dict[str, Call]:
        calls: dict[str, Call] = {OURS: partial(self.model.predict_proba, frame)}
        if len(frame) == 1:
            calls[FROM_DICT] = partial(self.model.predict_proba, frame.to_dict("records"))
        return calls

    def probabilities(self, frame: Any) -> np.ndarray:
        return super().probabilities(frame)[:, np.argsort(list(map(int, self.model.classes)))]

    def save(self, path: Path) -> None:
        self.model.save(path)


class CatBoost(Library):
    name, module = "CatBoost", "catboost"

    def fit(self, frame: Any, labels: np.ndarray) -> None:
        from catboost import CatBoostClassifier

        self.model = CatBoostClassifier(verbose=0, allow_writing_files=False, thread_count=1)
        self.model.fit(frame, labels, cat_features=_text_columns(frame))

    def probabilities(self, frame: Any) -> np.ndarray:
        return np.asarray(self.model.predict_proba(frame, thread_count=1))

    def save(self, path: Path) -> None:
        self.model.save_model(str(path))


class LightGBM(Library):
    name, module = "LightGBM", "lightgbm"

    def fit(self, frame: Any, labels: np.ndarray) -> None:
        from lightgbm import LGBMClassifier

        self.model = LGBMClassifier(verbose=-1, n_jobs=1).fit(frame, labels)

    def save(self, path: Path) -> None:
        self.model.booster_.save_model(path)


class ChimeraBoost(Library):
    name, module, compiles = "ChimeraBoost", "chimeraboost", True

    def fit(self, frame: Any, labels: np.ndarray) -> None:
        from chimeraboost import ChimeraBoostClassifier

        text = _text_columns(frame) or None
        self.model = ChimeraBoostClassifier(cat_features=text, thread_count=1, random_state=0)
        self.model.fit(frame, labels)


class YDF(Library):
    name, module = "YDF", "ydf"

    def fit(self, frame: Any, labels: np.ndarray) -> None:
        import ydf

        learner = ydf.GradientBoostedTreesLearner(label="class", num_threads=1)
        self.model = learner.train(frame.assign(**{"class": labels}), verbose=0)

    def calls(self, frame: Any) -> dict[str, Call]:
        import ydf

        labelled = frame.assign(**{"class": 0})
        ready = ydf.create_vertical_dataset(labelled, data_spec=self.model.data_spec())
        predict = partial(self.model.predict, num_threads=1)
        return {self.name: partial(predict, frame), READY_MADE: partial(predict, ready)}

    def probabilities(self, frame: Any) -> np.ndarray:
        found = self.model.predict(frame, num_threads=1)
        found = np.column_stack([1 - found, found]) if found.ndim == 1 else found
        return np.asarray(found[:, np.argsort(list(map(int, self.model.label_classes())))])

    def save(self, path: Path) -> None:
        self.model.save(str(path))


LIBRARIES = {kind.name: kind for kind in (Petserve, CatBoost, LightGBM, ChimeraBoost, YDF)}
RIVALS = list(LIBRARIES)[1:]


def prepared(folder: Path, table: str, max_rows: int) -> tuple[Any, np.ndarray, Any, np.ndarray]:
    """The training frame and labels, then the test ones. A class that training lacks is -1."""
    train, test = load(folder, table).split()
    fit_on, score_on = train.features.head(max_rows), test.features.head(MAX_SCORED)
    both = pl.concat([fit_on, score_on]).with_columns(
        pl.col(pl.Date, pl.Datetime).to_physical(), pl.col(pl.String).fill_null("(a gap)")
    )
    frame = both.to_pandas().astype(dict.fromkeys(train.categorical, "category"))
    classes, labels = np.unique(train.labels[:max_rows], return_inverse=True)
    places = {name: place for place, name in enumerate(classes)}
    truth = np.array([places.get(name, -1) for name in test.labels[:MAX_SCORED]])
    return frame.iloc[: len(fit_on)].copy(), labels, frame.iloc[len(fit_on) :].copy(), truth


def _timed_fit(fit: Call) -> tuple[float, float]:
    """A fit during which Numba compiled is done again."""
    with install_recorder("numba:compile") as compilations:
        seconds = timed(fit)
    return timed(fit) if compilations.buffer else seconds


def _megabytes(library: Library) -> float:
    with tempfile.TemporaryDirectory() as folder:
        library.save(Path(folder, "model"))
        return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file()) / 1e6


def _microseconds(libraries: Sequence[Library], frames: Sequence[Any]) -> dict[str, float]:
    """For each way to score, the time that a row of these frames takes."""
    ways: dict[str, list[Call]] = {}
    for library in libraries:
        for frame in frames:
            for name, call in library.calls(frame).items():
                call()
                ways.setdefault(name, []).append(call)
    passes = [partial(lambda calls: [call() for call in calls], each) for each in ways.values()]
    seconds = np.array(in_turn(passes, ROUNDS))
    return dict(zip(ways, (1e6 * seconds / sum(map(len, frames))).tolist(), strict=True))


def measure(folder: Path, table: str, max_rows: int, entrants: Sequence[str]) -> Figures:
    fit_on, labels, score_on, truth = prepared(folder, table, max_rows)
    libraries = [kind() for name, kind in LIBRARIES.items() if name in entrants]
    figures: Figures = {}
    for library in libraries:
        importlib.import_module(library.module)
        if library.compiles:
            library.fit(fit_on.head(WARMING_ROWS), labels[:WARMING_ROWS])
        seconds, wall = _timed_fit(partial(library.fit, fit_on, labels))
        loss = scores(truth, np.unique(labels), library.probabilities(score_on))[0]
        size = _megabytes(library)
        figures[library.name] = {"fit": seconds, "wall": wall, "loss": loss, "size": size}
    if THREADS in entrants:
        one, two = (partial(Petserve().fit, fit_on, labels, n_jobs) for n_jobs in (1, 2))
        alone = figures[OURS]["wall"] if OURS in figures else _timed_fit(one)[1]
        wall = _timed_fit(two)[1]
        figures[THREADS] = {"fit": wall, "gain": alone / wall}
    singles = [score_on.iloc[[row]] for row in range(SINGLE_ROWS)]
    for key, frames in (("batch", [score_on]), ("row", singles)) if libraries else ():
        for name, microseconds in _microseconds(libraries, frames).items():
            figures.setdefault(name, {})[key] = microseconds
    return figures


def race_on_text(folder: Path, table: str) -> list[str]:
    """Our seconds to fit and CatBoost's, when both are told which columns are text."""
    from catboost import CatBoostClassifier

    text = text_columns(folder, table)
    fit_on, labels, score_on, truth = prepared(folder, table, MAX_SCORED)
    fit_on, score_on = (frame.astype(dict.fromkeys(text, str)) for frame in (fit_on, score_on))
    kinds = {"cat_features": _text_columns(fit_on), "text_features": text}
    rival = CatBoostClassifier(verbose=0, allow_writing_files=False, thread_count=1, **kinds)
    ours = pet.learner(n_jobs=1, text=text)
    ours.fit(fit_on.head(WARMING_ROWS), labels[:WARMING_ROWS])
    figures = []
    for model in (ours, rival):
        seconds = _timed_fit(partial(model.fit, fit_on, labels))[0]
        loss = scores(truth, np.unique(labels), model.predict_proba(score_on))[0]
        figures.append({"fit": seconds, "loss": loss})
    ratio = figures[1]["fit"] / figures[0]["fit"]
    return [table, *(_cell(each, "fit") for each in figures), f"{ratio:.1f}"]


def _ratios(tables: dict[str, Figures], key: str, above: str, below: str) -> dict[str, float]:
    return {
        table: figures[above][key] / figures[below][key]
        for table, figures in tables.items()
        if above in figures and below in figures
    }


def _comparisons(tables: dict[str, Figures]) -> Iterator[tuple[str, str, dict[str, float], Any]]:
    """What is compared, its target, each table's ratio, and what finds the worst of them."""
    for key, work, targets in (
        ("fit", "fit", {"CatBoost": "5, and 1 at worst"}),
        ("batch", "a batch", dict.fromkeys(RIVALS[:2], "3, and 1 at worst") | {"YDF": "1"}),
        ("row", "one row", dict.fromkeys(RIVALS, "1 at worst")),
    ):
        for rival in RIVALS if key == "fit" else [*RIVALS, READY_MADE]:
            ratios = _ratios(tables, key, rival, OURS)
            yield f"{work}: times as fast as {rival}", targets.get(rival, ""), ratios, min
    ratios = _ratios(tables, "row", READY_MADE, FROM_DICT)
    yield f"one row from a dict: times as fast as {READY_MADE}", "", ratios, min
    gains = {table: found[THREADS]["gain"] for table, found in tables.items() if THREADS in found}
    yield "fit: times as fast on two threads", "1.7", gains, min
    yield "size: times CatBoost's", "at most 2", _ratios(tables, "size", OURS, "CatBoost"), max
    for rival in RIVALS:
        yield f"log-loss: times that of {rival}", "", _ratios(tables, "loss", OURS, rival), max


def _cell(figures: dict[str, float], key: str) -> str:
    if key not in figures:
        return ""
    if key == "loss":
        return f"{figures[key]:.4f}"
    figure = f"{figures[key]:,.0f}" if figures[key] >= 100 else f"{figures[key]:.3g}"
    has_loss = "loss" in figures and key != "size"
    return f"{figure} ({figures['loss']:.3f})" if has_loss else figure


def report(tables: dict[str, Figures]) -> None:
    for key, title, names in (
        ("fit", "Fitting: seconds (log-loss)", [OURS, THREADS, *RIVALS]),
        ("batch", "A batch: µs a row (log-loss)", [OURS, *RIVALS, READY_MADE]),
        ("row", "One row: µs (log-loss)", [OURS, FROM_DICT, *RIVALS, READY_MADE]),
        ("size", "Stored size: MB", [OURS, *RIVALS]),
        ("loss", "Log-loss", [OURS, *RIVALS]),
    ):
        rows = [
            [table, *(_cell(figures.get(name, {}), key) for name in names)]
            for table, figures in tables.items()
        ]
        print_table(title, ["table", *names], rows)
    rows = []
    for compared, target, ratios, pick in _comparisons(tables):
        if ratios:
            worst, mean = pick(ratios, key=ratios.get), gmean(list(ratios.values()))
            rows.append([compared, target, f"{mean:.3f}", f"{ratios[worst]:.3f} ({worst})"])
    print_table(f"Over {len(tables)} tables", ["", "target", "geometric mean", "worst"], rows)


def saved(paths: Sequence[Path]) -> dict[str, Figures]:
    """The figures in these files. A later one for the same table and entrant wins."""
    tables: dict[str, Figures] = {}
    for path in paths:
        for record in map(json.loads, path.read_text().splitlines()):
            tables.setdefault(record["table"], {}).update(record["figures"])
    return tables


def main() -> None:
    parser, entrants = arguments(__doc__), [*LIBRARIES, THREADS]
    chosen = parser.add_mutually_exclusive_group()
    chosen.add_argument("--quick", action="store_true", help="five small tables")
    chosen.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    chosen.add_argument("--text", action="store_true", help="race CatBoost on tables with text")
    chosen.add_argument("--from", dest="saved", nargs="+", type=Path, help="files from --out")
    parser.add_argument("--entrants", nargs="+", choices=entrants, default=entrants)
    parser.add_argument("--rows", type=int, default=30_000, help="the most to train on")
    parser.add_argument("--out", type=Path, help="a JSON-lines file to append the figures to")
    given = parser.parse_args()
    if given.saved:
        return report(saved(given.saved))
    numba.set_num_threads(1)  # or ChimeraBoost pays for changing it in every call
    compile_kernels()
    if given.text:
        with threadpool_limits(1):
            rows = [race_on_text(given.data, table) for table in WITH_TEXT]
        header = ["table", OURS, "CatBoost", "times as fast (the target is 10)"]
        return print_table("Fitting with text: seconds (log-loss)", header, rows)
    tables = {}
    for table in QUICK if given.quick else given.tables:
        with threadpool_limits(1):
            tables[table] = measure(given.data, table, given.rows, given.entrants)
        line = json.dumps({"table": table, "max_rows": given.rows, "figures": tables[table]})
        print(line, flush=True)
        if given.out:
            with given.out.open("a") as out:
                print(line, file=out)
    return report(tables)


if __name__ == "__main__":
    main()
