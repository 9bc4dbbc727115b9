"""A description as an ONNX graph, and running that in ONNX Runtime.

Trees are walked by look-ups, a level at a time. ONNX's own tree operators either sum in float32 or
are recent, and none has a split with many branches.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import onnxruntime
import orjson
import polars as pl
from onnx import TensorProto, helper, numpy_helper

from pet import __version__
from pet.errors import LimitError, PetError
from pet.export.expressions import Expression, Operand
from pet.export.trees import IS_GAP, Trees
from pet.model.predictor import Predictor

OUTPUT = "probabilities"
NO_DATE = np.iinfo(np.int64).min  # NumPy's NaT
MAX_BYTES = 2 * 10**9  # a protocol buffer holds 2 GiB
BATCH_ROWS = 1024
_ML = "ai.onnx.ml"
_TYPES = {
    "numeric": TensorProto.DOUBLE,
    "categorical": TensorProto.STRING,
    "date": TensorProto.INT64,
}
_OPERATORS = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "power": "Pow",
    "min": "Min",
    "max": "Max",
    "abs": "Abs",
    "floor": "Floor",
    "log": "Log",
    "exp": "Exp",
    "less": "Less",
    "equal": "Equal",
    "is_gap": "IsNaN",
    "and": "And",
    "or": "Or",
    "where": "Where",
}


class _Graph:
    """The nodes and constants so far. Each method adds some, and returns its result's name."""

    def __init__(self, columns: Sequence[str]) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.n_bytes = 0
        self.prefix = "_"
        while any(name.startswith(self.prefix) for name in columns):
            self.prefix += "_"
        self.value = cache(self._value)
        self.ends = cache(self._ends)

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{self.prefix}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def constant(self, values: Any, dtype: type = np.int64) -> str:
        array: np.ndarray = np.asarray(values, dtype)
        self.n_bytes += array.nbytes
        if self.n_bytes > MAX_BYTES:
            raise LimitError("the model is past ONNX's 2 GB; train a version with fewer --trees")
        name = f"{self.prefix}c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array, name))
        return name

    def whole(self, name: str) -> str:
        return self.add("Cast", name, to=TensorProto.INT64)

    def double(self, name: str) -> str:
        return self.add("Cast", name, to=TensorProto.DOUBLE)

    def stacked(self, names: Sequence[str], axis: int) -> str:
        axes = self.constant([axis])
        return self.add("Concat", *(self.add("Unsqueeze", name, axes) for name in names), axis=axis)

    def taken(self, table: str, places: str) -> str:
        """A list's values at these places. ONNX Runtime's Gather is several times slower."""
        flat = self.add("Reshape", places, self.constant([-1]))
        values = self.add("GatherElements", table, flat)
        return self.add("Reshape", values, self.add("Shape", places), allowzero=1)

    def looked_up(self, name: str, **table: Any) -> str:
        return self.double(self.add("LabelEncoder", name, domain=_ML, **table))

    def _value(self, expression: Operand) -> str:
        if not isinstance(expression, Expression):
            return self.constant(expression, np.float64)
        operands = [self.value(operand) for operand in expression.operands]
        data = expression.data
        match expression.operator:
            case "named":
                return operands[0]
            case "number":
                return data.name
            case "date":
                is_gap = self.add("Equal", data.name, self.constant(NO_DATE))
                return self.add("Where", is_gap, self.value(np.nan), self.double(data.name))
            case "category":
                return self.looked_up(
                    data.name,
                    keys_strings=list(data.codes),
                    values_int64s=list(data.codes.values()),
                    default_int64=data.unseen,
                )
            case "find":
                return self.looked_up(
                    self.whole(operands[0]),
                    keys_int64s=[*data.tolist(), -1],  # the list may not be empty
                    values_int64s=range(len(data) + 1),
                    default_int64=len(data),
                )
            case "pick":
                return self.add("Gather", self.constant(data, np.float64), self.whole(operands[0]))
            case "float32":
                return self.double(self.add("Cast", operands[0], to=TensorProto.FLOAT))
            case "trees":
                trees, lane = data
                table = self.constant(trees.values[:, lane], np.float64)
                values = self.taken(table, self.ends(trees))
                return self.add("ReduceSum", values, self.constant([0]), keepdims=0)
        return self.add(_OPERATORS[expression.operator], *operands)

    def _ends(self, trees: Trees) -> str:
        """The node where each row ends in each tree, (trees, rows)."""
        # A test's outcome is its input's code, plus 1 above a threshold. Leaves read zeros.
        values = [self.value(each) for each in trees.inputs]
        zero = self.value(0.0)
        codes = [
            value
            if is_categorical
            else self.add("Where", self.add("IsNaN", value), self.value(IS_GAP), zero)
            for value, is_categorical in zip(values, trees.is_categorical, strict=True)
        ]
        zeros = self.add("Mul", codes[0], zero)
        all_values = self.stacked([*values, zeros], 0)
        all_codes = self.whole(self.stacked([*codes, zeros], 0))
        features = self.constant(trees.feature % (len(values) + 1))
        thresholds = self.constant(trees.threshold, np.float64)
        starts = self.constant(np.cumsum([0, *map(len, trees.targets[:-1])]))
        targets = self.constant(np.concatenate(trees.targets), np.int32)
        roots = self.constant(trees.roots[:, None])
        nodes = self.add("Add", roots, self.whole(zeros))
        for _ in range(trees.depth):
            feature = self.taken(features, nodes)
            value = self.add("GatherElements", all_values, feature)
            code = self.add("GatherElements", all_codes, feature)
            is_above = self.add("Greater", value, self.taken(thresholds, nodes))
            outcome = self.add("Add", code, self.whole(is_above))
            place = self.add("Add", self.taken(starts, nodes), outcome)
            nodes = self.taken(targets, place)
        return nodes


def write(model: Predictor, probabilities: Sequence[Expression]) -> bytes:
    """The ONNX file of a model with this description."""
    schema = model.schema
    if OUTPUT in schema.names:
        raise PetError(f"{OUTPUT!r} names the output; train a version with that column renamed")
    graph = _Graph(schema.names)
    graph.stacked([graph.value(p) for p in probabilities], 1)
    graph.nodes[-1].output[0] = OUTPUT
    inputs = [helper.make_tensor_value_info(f.name, _TYPES[f.kind], ["N"]) for f in schema.features]
    output = helper.make_tensor_value_info(OUTPUT, TensorProto.DOUBLE, ["N", len(model.classes)])
    used = {name for node in graph.nodes for name in node.input}
    constants = [each for each in graph.constants if each.name in used]  # or the runtime warns
    proto = helper.make_model(
        helper.make_graph(graph.nodes, "pet", inputs, [output], constants),
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid(_ML, 3)],
        ir_version=8,
        producer_name="petserve",
        producer_version=__version__,
    )
    classes = orjson.dumps(model.classes).decode()
    helper.set_model_props(proto, {"checksum": model.checksum, "classes": classes})
    return proto.SerializeToString()


def _tensor(column: pl.Series) -> np.ndarray:
    if column.dtype == pl.String:
        return column.fill_null("").to_numpy()
    if column.dtype == pl.Datetime:
        return column.dt.epoch("ms").fill_null(NO_DATE).to_numpy()
    return column.to_numpy()


def run(content: bytes, rows: pl.DataFrame) -> np.ndarray:
    """An ONNX file's answers, (rows, classes)."""
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    batches = rows.iter_slices(BATCH_ROWS)
    feeds = ({column.name: _tensor(column) for column in batch} for batch in batches)
    return np.concatenate([session.run([OUTPUT], feed)[0] for feed in feeds])
