"""A model as a folder: model.json and one file of packed arrays. See docs/reference/formats.md."""

import hashlib
import json
import math
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field, ValidationError

from pet.atomic import whole_file
from pet.errors import ModelFileError
from pet.limits import MAX_CATEGORIES
from pet.model.calibration import SLOPE_RANGE, Calibrator
from pet.model.constraints import Constraints
from pet.model.correction import Correction, n_lanes, with_derived
from pet.model.derived import Derivation, Derived
from pet.model.linear import LinearTerm
from pet.model.uncertainty import Uncertainty
from pet.tables.conventions import Conventions
from pet.tables.distribution import Distribution
from pet.tables.lexicon import Lexicon
from pet.tables.schema import Feature, Schema
from pet.trees.checks import check_forest, require
from pet.trees.forest import ARRAY_TYPES, Forest

FORMAT_VERSION = 3
HEADER_FILE = "model.json"
MAX_BYTES = 16 * 2**30  # unpacked; twice what a learner may grow

_TYPES: dict[str, type] = ARRAY_TYPES | {"probabilities": np.float64}
_CORRECTION_TYPES = ARRAY_TYPES | {
    "values": np.float64,
    "cell_keys": np.int64,
    "cell_counts": np.float64,
    "unknown_bias": np.float64,
}
_LINEAR_TYPES: dict[str, type] = {field.name: np.float64 for field in fields(LinearTerm)}
_LEXICON_TYPES: dict[str, type] = {
    "keys": np.int64,
    "names": np.int64,
    "rarity": np.float64,
    "weights": np.float64,
}
_CORRECTION = "correction_"
_LINEAR = "linear_"
_LEXICON = "lexicon_{}_"


def _prefixed(prefix: str, named: dict[str, Any]) -> dict[str, Any]:
    return {prefix + name: value for name, value in named.items()}


def _part(arrays: dict[str, np.ndarray], prefix: str, names: Iterable[str]) -> dict[str, Any]:
    return {name: arrays[prefix + name] for name in names}


def _layout(is_corrected: bool, is_linear: bool, n_lexicons: int) -> dict[str, np.dtype]:
    """The arrays in the file's order: widest first, so that each is aligned where it lies."""
    kinds = dict(_TYPES)
    if is_corrected:
        kinds |= _prefixed(_CORRECTION, _CORRECTION_TYPES)
    if is_linear:
        kinds |= _prefixed(_LINEAR, _LINEAR_TYPES)
    for number in range(n_lexicons):
        kinds |= _prefixed(_LEXICON.format(number), _LEXICON_TYPES)
    types = {name: np.dtype(kind).newbyteorder("<") for name, kind in kinds.items()}
    order = sorted(types, key=lambda name: (name != "probabilities", -types[name].itemsize, name))
    return {name: types[name] for name in order}


_Share = Annotated[float, Field(ge=1e-300, le=1)]


class _CorrectionHeader(BaseModel, extra="forbid", allow_inf_nan=False):
    derived: tuple[Derived, ...]
    blend: Calibrator
    base_rate: tuple[_Share, ...]


class _LexiconHeader(BaseModel, extra="forbid", allow_inf_nan=False):
    words: tuple[str, ...]
    known: Distribution | None


class _Header(BaseModel, extra="forbid", allow_inf_nan=False):
    format: Literal["pet"]
    format_version: Literal[1, 2, 3]
    method: str
    classes: tuple[str, ...] = Field(min_length=2)
    features: tuple[Feature, ...] = Field(min_length=1)
    conventions: Conventions = Conventions()
    counts_are: str
    frequencies: tuple[_Share, ...]
    priors: tuple[_Share, ...] | None
    calibrator: Calibrator | None
    correction: _CorrectionHeader | None = None
    constraints: Constraints | None = None
    policy: dict[str, Any] | None = None
    has_linear_term: bool = False
    lexicons: tuple[_LexiconHeader, ...] = ()
    uncertainty: Uncertainty | None = None
    shapes: dict[str, tuple[Annotated[int, Field(ge=0, lt=2**31)], ...]]


Shares = tuple[float, ...]  # one for each class


@dataclass(frozen=True, eq=False, repr=False)
class StoredModel:
    """All that is stored of a model. Everything else is derived from it."""

    method: str
    schema: Schema
    classes: tuple[str, ...]
    forest: Forest
    probabilities: np.ndarray  # (nodes, classes)
    counts_are: str  # "training rows" or "bootstrap draws", perhaps "weighted ..."
    frequencies: Shares  # in training, or in the rows that it was recalibrated on
    calibrator: Calibrator | None = None
    priors: Shares | None = None
    correction: Correction | None = None
    constraints: Constraints | None = None
    policy: dict[str, Any] | None = None  # as JSON; `pet.decisions.policy` says what it holds
    uncertainty: Uncertainty | None = None

    def __post_init__(self) -> None:
        self.probabilities.flags.writeable = False

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    @cached_property
    def checksum(self) -> str:
        """The SHA-256 of the stored files, which names this model in every reply."""
        return checksum_of(self)


Stored = TypeVar("Stored", bound=StoredModel)


def _as_format_1(header: dict[str, Any]) -> dict[str, Any]:
    kept = "name", "kind", "categories", "has_missing"
    features = [{name: feature[name] for name in kept} for feature in header["features"]]
    method = "auto" if header["method"] == "bag" else header["method"]
    older = header | {"format_version": 1, "method": method, "features": features}
    for name in ("conventions", "correction", "constraints", "policy"):
        del older[name]
    return older


def _contents(model: StoredModel) -> tuple[dict[str, Any], list[np.ndarray]]:
    arrays = model.forest.arrays() | {"probabilities": model.probabilities}
    correction = model.correction
    linear = correction.linear if correction else None
    lexicons = model.schema.lexicons
    layout = _layout(correction is not None, linear is not None, len(lexicons))
    if linear:
        arrays |= _prefixed(_LINEAR, vars(linear))
    for number, lexicon in enumerate(lexicons):
        arrays |= _prefixed(_LEXICON.format(number), vars(lexicon))
    about_correction = None
    if correction:
        derivation = correction.derivation
        own = correction.forest.arrays() | {
            "values": correction.values,
            "cell_keys": derivation.keys,
            "cell_counts": derivation.counts,
            "unknown_bias": correction.unknown_bias,
        }
        arrays |= _prefixed(_CORRECTION, own)
        about_correction = {
            "derived": list(map(asdict, derivation.features)),
            "blend": asdict(correction.blend),
            "base_rate": correction.base_rate,
        }
    header = {
        "format": "pet",
        "format_version": 2,
        "method": model.method,
        "classes": model.classes,
        "features": [asdict(feature) for feature in model.schema.features],
        "conventions": asdict(model.schema.conventions),
        "counts_are": model.counts_are,
        "frequencies": model.frequencies,
        "priors": model.priors,
        "calibrator": model.calibrator and asdict(model.calibrator),
        "correction": about_correction,
        "constraints": model.constraints and asdict(model.constraints),
        "policy": model.policy,
        "shapes": {name: arrays[name].shape for name in layout},
    }
    # A model is written in the oldest format that holds it, so that it keeps its checksum.
    newer = {
        "has_linear_term": linear is not None,
        "lexicons": [{"words": x.words, "known": x.known and asdict(x.known)} for x in lexicons],
        "uncertainty": model.uncertainty and asdict(model.uncertainty),
    }
    if any(newer.values()) or "class" in (model.policy or ()):
        header |= newer | {"format_version": FORMAT_VERSION}
    elif model.policy is None and all(f.distribution is None for f in model.schema.features):
        header = _as_format_1(header)
    return header, [np.ascontiguousarray(arrays[name], layout[name]) for name in layout]


def digest(header: dict[str, Any], chunks: Iterable[Any]) -> str:
    hashed = hashlib.sha256(json.dumps(header, sort_keys=True, separators=(",", ":")).encode())
    for chunk in chunks:
        hashed.update(chunk)
    return hashed.hexdigest()


def checksum_of(model: StoredModel) -> str:
    """The checksum that the model's files would have."""
    return digest(*_contents(model))


def arrays_file(checksum: str) -> str:
    """The name of a model's file of arrays.

    Named by content, so that saving over a model never spoils the one that is there.
    """
    return f"arrays-{checksum[:16]}.bin"


def save(model: StoredModel, path: str | os.PathLike[str]) -> None:
    """Write a model into a folder, in place of any that is there."""
    folder = Path(path)
    folder.mkdir(parents=True, exist_ok=True)
    header, arrays = _contents(model)
    name = arrays_file(model.checksum)
    with whole_file(folder / name) as file:
        data = b"".join(map(np.ndarray.tobytes, arrays))
        file.write(data if header["format_version"] == 1 else pa.compress(data, "zstd"))
    with whole_file(folder / HEADER_FILE) as file:
        file.write(json.dumps(header | {"checksum": model.checksum}, indent=1).encode())
    for older in folder.glob(arrays_file("?" * 16)):
        if older.name != name:
            older.unlink()


def _read_header(folder: Path) -> tuple[_Header, dict[str, Any], str]:
    """The header, checked and as it was written, and its checksum."""
    try:
        header = json.loads((folder / HEADER_FILE).read_bytes())
    except (ValueError, RecursionError):
        raise ModelFileError(f"the model is damaged: {HEADER_FILE} is not JSON") from None
    require(isinstance(header, dict) and header.get("format") == "pet", "it is not a PET model")
    version = header.get("format_version")
    checksum = header.pop("checksum", None)
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise ModelFileError(
            f"the model has the newer format {version}, and this release reads up to "
            f"{FORMAT_VERSION}; upgrade petserve"
        )
    require(isinstance(checksum, str) and checksum.isalnum(), "it has no checksum")
    try:
        return _Header.model_validate(header), header, checksum
    except ValidationError as error:
        where = ".".join(map(str, error.errors()[0]["loc"]))
        raise ModelFileError(f"the model is damaged: {where} in {HEADER_FILE}") from None


def _verified(folder: Path) -> tuple[_Header, dict[str, np.ndarray], str]:
    """The header and the arrays, with the checksum that they match."""
    header, written, checksum = _read_header(folder)
    data = (folder / arrays_file(checksum)).read_bytes()
    shapes = header.shapes
    layout = _layout(header.correction is not None, header.has_linear_term, len(header.lexicons))
    require(shapes.keys() == layout.keys(), "the list of arrays")
    require([len(shape) in (1, 2) for shape in shapes.values()], "array shapes")
    size = sum(math.prod(shapes[name]) * layout[name].itemsize for name in layout)
    if header.format_version > 1:
        require(size <= MAX_BYTES, "the arrays have the wrong length")
        with suppress(OSError):  # what cannot be unpacked fails the checksum
            data = pa.decompress(data, size, "zstd", asbytes=True)
    require(digest(written, [data]) == checksum, "its checksum does not match its contents")
    require(size == len(data), "the arrays have the wrong length")
    arrays = {}
    start = 0
    for name, dtype in layout.items():
        arrays[name] = np.ndarray(shapes[name], dtype, data, start)
        start += arrays[name].nbytes
    return header, arrays, checksum


def _check(model: StoredModel) -> None:
    """Refuse whatever a kernel, which checks no index, could not safely use."""
    schema = model.schema
    n_classes = len(model.classes)
    probabilities = model.probabilities
    for names in (model.classes, schema.names, *(f.categories for f in schema.features)):
        require(len(set(names)) == len(names), "a name is repeated")
    require(schema.n_categories <= MAX_CATEGORIES, "too many categories")
    check_forest(model.forest, schema.n_categories, n_classes)
    require(probabilities.shape == model.forest.counts.shape, "the shape of the probabilities")
    require(probabilities.min() >= 0 and probabilities.max() <= 1, "probabilities")
    require(np.abs(np.einsum("ij->i", probabilities) - 1) < 1e-6, "probabilities")
    require(not model.constraints or model.constraints.suit(schema, model.classes), "constraints")
    require(len(schema.lexicons) == len(schema.text_places), "the lexicons")
    for place, lexicon in schema.lexicon_of.items():
        require(lexicon.suits(schema.n_categories[place], n_lanes(n_classes)), "a lexicon")
    if model.uncertainty:
        require(len(model.uncertainty.text_variances) == len(schema.lexicons), "the uncertainty")
    correction = model.correction
    for shares in (model.frequencies, model.priors):
        require(shares is None or len(shares) == n_classes, "class frequencies")
    for each in filter(None, (model.calibrator, correction.blend if correction else None)):
        require(SLOPE_RANGE[0] <= each.slope <= SLOPE_RANGE[1], "the calibrator")
        require(0 < each.offset <= 1 and len(each.bias) == n_classes, "the calibrator")
        require([-700 < bias <= 0 for bias in each.bias], "the calibrator")
    if correction:
        bias = correction.unknown_bias
        require(bias.shape == (len(schema.names), n_classes) and np.abs(bias).max() <= 1, "a bias")
        require(len(correction.base_rate) == n_classes, "class frequencies")
        require(correction.derivation.suits(schema, n_classes), "the derived features")
        tested = with_derived(schema, model.classes, correction.derivation)
        check_forest(correction.forest, tested.n_categories, n_classes)
        shape = correction.forest.n_nodes, n_lanes(n_classes)
        require(correction.values.shape == shape, "the shape of the correction")
        require(np.abs(correction.values) < 1e100, "the correction's values")
        if correction.linear:
            require(correction.linear.suits(schema, n_lanes(n_classes)), "the linear term")


def _correction(header: _Header, arrays: dict[str, np.ndarray]) -> Correction | None:
    if (about := header.correction) is None:
        return None
    own = _part(arrays, _CORRECTION, _CORRECTION_TYPES)
    derivation = Derivation(about.derived, own.pop("cell_keys"), own.pop("cell_counts"))
    values = own.pop("values")
    bias = own.pop("unknown_bias")
    linear = LinearTerm(**_part(arrays, _LINEAR, _LINEAR_TYPES)) if header.has_linear_term else None
    return Correction(Forest(**own), values, derivation, about.blend, about.base_rate, bias, linear)


def read(kind: type[Stored], path: str | os.PathLike[str], missing: Sequence[str] = ()) -> Stored:
    """The model in a folder. Nothing in its files is run, and every index is checked.

    `missing` are the texts that meant a missing value in training, which format 1 kept elsewhere.
    """
    try:
        header, arrays, checksum = _verified(Path(path))
    except OSError as error:
        name = Path(error.filename or path).name
        raise ModelFileError(f"cannot read the model's {name}: {error.strerror}") from None
    method = header.method
    lexicons = (
        Lexicon(**_part(arrays, _LEXICON.format(number), _LEXICON_TYPES), **dict(about))
        for number, about in enumerate(header.lexicons)
    )
    schema = Schema(header.features, header.conventions, tuple(lexicons))
    if header.format_version == 1:
        method = "bag" if method == "auto" else method
        conventions = Conventions(cuts_zeros=True)
        features = tuple(replace(feature, conventions=conventions) for feature in header.features)
        schema = Schema(features).with_markers(missing)
    model = kind(
        method=method,
        schema=schema,
        classes=header.classes,
        forest=Forest(**{name: arrays[name] for name in ARRAY_TYPES}),
        probabilities=arrays["probabilities"],
        counts_are=header.counts_are,
        frequencies=header.frequencies,
        calibrator=header.calibrator,
        priors=header.priors,
        correction=_correction(header, arrays),
        constraints=header.constraints,
        policy=header.policy,
        uncertainty=header.uncertainty,
    )
    _check(model)
    vars(model)["checksum"] = checksum  # just verified, so spare the second hashing
    return model
