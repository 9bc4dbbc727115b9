"""A description as one SQL query, and running that in DuckDB.

The query joins each row to a chain of subqueries. Each works out the named expressions that the
one before it made possible, and passes on those that are still needed.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import duckdb
import numpy as np
import polars as pl

from pet.errors import LimitError, PetError, listed, quoted
from pet.export.expressions import Expression, Operand
from pet.export.inputs import Column
from pet.export.trees import ABOVE, IS_GAP, UP_TO, Trees
from pet.model.predictor import Predictor

MAX_BYTES = 10_000_000
MAX_VALUES = 400_000  # in one forest
MAX_DEPTH = 150
MAX_COLUMNS = 1664  # PostgreSQL's, in one SELECT
NAME_BYTES = 63  # PostgreSQL ignores the rest
FEW_CODES = 4  # DuckDB makes a join of a longer IN list
FEW_KEYS = 16
_WAY_ROUND = "export to ONNX, or train a version with fewer --trees or with --method tree"
_DOUBLE = "CAST({} AS DOUBLE PRECISION)"
_TEMPLATES = {
    "add": "({} + {})",
    "subtract": "({} - {})",
    "multiply": "({} * {})",
    "divide": "({} / {})",
    "power": "POWER({}, {})",
    "min": "LEAST({}, {})",
    "max": "GREATEST({}, {})",
    "abs": "ABS({})",
    "floor": "FLOOR({})",
    "log": "LN({})",
    "exp": "EXP({})",
    "float32": _DOUBLE.format("CAST({} AS REAL)"),
    "less": "({} < {})",
    "equal": "({} = {})",
    "is_gap": "({} IS NULL)",
    "and": "({} AND {})",
    "or": "({} OR {})",
    "where": "CASE WHEN {} THEN {} ELSE {} END",
    "number": "NULLIF(CAST({} AS DOUBLE PRECISION), CAST('NaN' AS DOUBLE PRECISION))",
    # Half a microsecond makes up for rounding. DuckDB gives an infinite date no epoch.
    "date": "CASE WHEN {0} IS NOT NULL THEN COALESCE(FLOOR("
    "CAST(EXTRACT(EPOCH FROM {0}) AS DOUBLE PRECISION) * 1000 + 5e-4), 1e300) END",
}
_HEADER = """\
-- The class probabilities of the petserve model with the checksum
-- {checksum}.
-- They are NULL for a row that only the model itself can score.
-- In PostgreSQL, run SET jit = off before you score a million rows or more.
"""
_EVERY_ROW = """\
-- This holds for every row. PostgreSQL expects few, and so does not spend minutes on compiling.
WHERE CASE WHEN {0} IS NULL THEN 1 ELSE 1 END = 1 AND CASE WHEN {0} IS NULL THEN 2 ELSE 2 END = 2
"""


def _name(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _cell(column: str) -> str:
    return f"input.{_name(column)}"


def _text(text: str) -> str:
    """A literal. Backslashes and control characters go by number, as some settings change them."""
    parts = re.split(r"([\\\x00-\x1f])", text.replace("'", "''"))
    return " || ".join(
        f"CHR({ord(part)})" if at % 2 else f"'{part}'" for at, part in enumerate(parts)
    )


def _number(value: float) -> str:
    """A literal that reads back as the same float64. Without an exponent, it would be a decimal."""
    if math.isnan(value):
        return "NULL"
    if math.isinf(value):
        return _DOUBLE.format(f"'{value}'")
    text = repr(float(value)).removesuffix(".0")
    return text if "e" in text else f"{text}e0"


def _entry(table: np.ndarray, place: str) -> str:
    return f"(CAST(ARRAY[{','.join(map(_number, table))}] AS DOUBLE PRECISION ARRAY))[{place}]"


def _search(key: str, keys: list[int], start: int = 0) -> str:
    """A key's place among rising keys, by halving, or NULL."""
    if len(keys) <= FEW_KEYS:
        cases = (f"WHEN {each} THEN {place}" for place, each in enumerate(keys, start))
        return f"CASE {key} {' '.join(cases)} END" if keys else "NULL"
    half = len(keys) // 2
    below = _search(key, keys[:half], start)
    rest = _search(key, keys[half:], start + half)
    return _TEMPLATES["where"].format(f"{key} < {keys[half]}", below, rest)


def _sum(terms: Sequence[str]) -> str:
    half = len(terms) // 2
    return f"({_sum(terms[:half])}\n+ {_sum(terms[half:])})" if half else terms[0]


def _is_among(code: str, is_member: np.ndarray) -> str:
    """Whether a code, which here counts from 1, is one of those marked."""
    members = np.flatnonzero(is_member) + 1
    if len(members) <= FEW_CODES:
        return f"{code} IN ({','.join(map(str, members))})"
    marks = "".join(np.where(is_member[: members[-1]], "y", "n"))
    return f"SUBSTRING('{marks}' FROM {code} FOR 1) = 'y'"


class _Column(NamedTuple):
    sql: str
    uses: set[str]
    step: int


class _Query:
    """The subqueries' columns so far, by name."""

    def __init__(self) -> None:
        self.columns: dict[str, _Column] = {}
        self.named = cache(self._named)
        self.code = cache(self._code)
        self.leaves = cache(self._leaves)

    def column(self, sql: str, is_of_input: bool = False) -> str:
        """Add a column, and give its name. Only one that reads the input holds a user's text."""
        uses = set() if is_of_input else set(re.findall(r"\bv\d+", sql))
        step = max((self.columns[used].step + 1 for used in uses), default=0)
        name = f"v{len(self.columns)}"
        self.columns[name] = _Column(sql, uses, step)
        return name

    def _named(self, expression: Expression) -> str:
        return self.column(self.value(expression), isinstance(expression.data, Column))

    def _code(self, expression: Expression) -> str:
        """A column of places, which SQL counts from 1."""
        return self.column(f"CAST({self.value(expression)} AS INTEGER) + 1")

    def value(self, expression: Operand) -> str:
        if not isinstance(expression, Expression):
            return _number(expression)
        data = expression.data
        match expression.operator:
            case "named":
                return self.named(expression.operands[0])
            case "number" | "date":
                return _TEMPLATES[expression.operator].format(_cell(data.name))
            case "category":
                return _category(data)
            case "pick":
                return _entry(data, self.code(expression.operands[0]))
            case "find":
                place = _search(self.value(expression.operands[0]), data.tolist())
                return _DOUBLE.format(f"COALESCE({place}, {len(data)})")
            case "trees":
                return self._trees(*data)
        return _TEMPLATES[expression.operator].format(*map(self.value, expression.operands))

    def _trees(self, trees: Trees, lane: int) -> str:
        if trees.depth > MAX_DEPTH:
            raise LimitError(f"the trees are over {MAX_DEPTH} levels deep; {_WAY_ROUND}")
        if trees.values.size > MAX_VALUES:
            raise LimitError(
                f"the trees have too many nodes for SQL: they hold {trees.values.size:,} numbers, "
                f"and the limit is {MAX_VALUES:,}; {_WAY_ROUND}"
            )
        values = trees.values[:, lane]
        if trees.values.shape[1] > 1:
            return _sum([_entry(values[ends], place) for ends, place in self.leaves(trees)])

        def leaf(node: int) -> str:
            return _DOUBLE.format(_number(values[node]))

        return _sum([self._tree(trees, root, leaf) for root in trees.roots])

    def _leaves(self, trees: Trees) -> list[tuple[list[int], str]]:
        """For each tree, the nodes where rows end, and the column of a row's place among them."""

        def walk(root: int) -> tuple[list[int], str]:
            ends = []

            def leaf(node: int) -> str:
                ends.append(node)
                return str(len(ends))

            return ends, self.column(self._tree(trees, root, leaf))

        return list(map(walk, trees.roots))

    def _tree(self, trees: Trees, node: int, leaf: Callable[[int], str]) -> str:
        def branch(target: int) -> str:
            if target == trees.nowhere:
                return "NULL"
            return leaf(node) if target == node else self._tree(trees, target, leaf)

        if (feature := trees.feature[node]) < 0:
            return leaf(node)
        targets = trees.targets[node]
        if trees.is_categorical[feature]:
            code = self.code(trees.inputs[feature])
            *rarer, otherwise = sorted(set(targets), key=Counter(targets).__getitem__)
            tests = {target: _is_among(code, targets == target) for target in rarer}
        else:
            value = self.value(trees.inputs[feature])
            threshold = _number(trees.threshold[node])
            otherwise = targets[IS_GAP]
            tests = {targets[UP_TO]: f"{value} <= {threshold}"}
            tests[targets[ABOVE]] = f"{value} > {threshold}"
            tests.pop(otherwise, None)
        cases = " ".join(f"WHEN {test} THEN {branch(target)}" for target, test in tests.items())
        return f"CASE {cases} ELSE {branch(otherwise)} END" if cases else branch(otherwise)

    def steps(self, results: Sequence[str]) -> list[list[str]]:
        """What each subquery selects, so that the last has the columns `results`."""
        needed = set(results)
        steps = []
        for step in range(max(self.columns[name].step for name in results), -1, -1):
            own = {name: self.columns[name] for name in sorted(needed)}
            own = {name: column for name, column in own.items() if column.step == step}
            needed -= own.keys()
            steps.append([*sorted(needed), *(f"{c.sql} AS {name}" for name, c in own.items())])
            needed = needed.union(*(column.uses for column in own.values()))
        return steps[::-1]


def _category(column: Column) -> str:
    given = _cell(column.name)
    cases = " ".join(f"WHEN {_text(text)} THEN {code}" for text, code in column.codes.items())
    code = f"CASE COALESCE(CAST({given} AS VARCHAR), '') {cases} ELSE {column.unseen} END"
    return _DOUBLE.format(code)


def _check_names(model: Predictor, names: Sequence[str]) -> None:
    remedy = "export to ONNX, or train a version with other names"
    categories = [text for feature in model.schema.features for text in feature.categories]
    if texts := [text for text in (*names, *categories) if "\0" in text]:
        raise PetError(f"SQL cannot hold the NUL character in {listed(texts)}; {remedy}")
    keys = [name.encode().lower()[:NAME_BYTES] for name in names]
    counts = Counter(keys)
    if alike := [name for name, key in zip(names, keys, strict=True) if counts[key] > 1]:
        raise PetError(f"a database could not tell the columns {listed(alike)} apart; {remedy}")


def _table_name(table: str) -> str:
    parts = table.split(".")
    if not all(parts) or len(parts) > 2 or "\0" in table:
        raise PetError(f"{quoted(table)} is not a table's name, such as loans or risk.loans")
    return ".".join(map(_name, parts))


def write(model: Predictor, probabilities: Sequence[Expression], table: str) -> bytes:
    """The SQL file of a model with this description."""
    outputs = [f"p_{name}" for name in model.classes]
    _check_names(model, [*model.schema.names, *outputs])
    query = _Query()
    results = [query.named(p) for p in probabilities]
    steps = query.steps(results)
    if (width := max(map(len, steps))) > MAX_COLUMNS:
        raise LimitError(
            f"the query needs {width:,} columns, and the limit is {MAX_COLUMNS:,}; "
            "export to ONNX, or train a version with fewer features or --trees"
        )
    chain = ""
    for number, columns in enumerate(steps):
        source = f"\nFROM (\n{chain}\n) AS step_{number}" if chain else ""
        # OFFSET stops PostgreSQL from pasting each column's SQL wherever it is used.
        chain = "SELECT " + ",\n".join(columns) + f"{source} OFFSET 0 ROWS"
    pairs = zip(results, outputs, strict=True)
    selected = ", ".join(f"scores.{result} AS {_name(output)}" for result, output in pairs)
    content = (
        f"{_HEADER.format(checksum=model.checksum)}SELECT input.*, {selected}\n"
        f"FROM {_table_name(table)} AS input CROSS JOIN LATERAL (\n{chain}\n) AS scores\n"
        f"{_EVERY_ROW.format(_cell(model.schema.names[0]))}"
    ).encode()
    if len(content) > MAX_BYTES:
        raise LimitError(f"the query is over {MAX_BYTES // 10**6} MB; {_WAY_ROUND}")
    return content


def run(content: bytes, rows: pl.DataFrame, table: str) -> np.ndarray:
    """An SQL file's answers, (rows, classes), with NaN for NULL."""
    numbered = rows.with_row_index("#" * (max(map(len, rows.columns)) + 1))  # a query has no order
    numbered = numbered.cast({pl.Datetime("ms"): pl.Datetime("us")})  # SQL's TIMESTAMP
    try:
        with duckdb.connect(config={"temp_directory": ""}) as connection:
            if "." in table:
                connection.execute(f"CREATE SCHEMA IF NOT EXISTS {_name(table.partition('.')[0])}")
            connection.register("given rows", numbered.to_arrow())
            connection.execute(f'CREATE TABLE {_table_name(table)} AS SELECT * FROM "given rows"')
            place, *columns = connection.execute(content.decode()).fetchnumpy().values()
    except duckdb.Error as error:
        cause = str(error).partition("\n")[0]
        raise PetError(f"DuckDB cannot run the export, so nothing was written: {cause}") from None
    answers = np.ma.column_stack(columns[rows.width :]).filled(np.nan)
    return answers[np.argsort(place)]
