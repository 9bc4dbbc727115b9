"""The folder that MLflow stores for a model: our files, and what pyfunc needs to open them."""

import json
import platform
import zipfile
from importlib import metadata
from pathlib import Path
from typing import Any

import mlflow
import yaml
from mlflow.models import Model as MLmodel
from mlflow.models import ModelSignature
from mlflow.types.schema import AnyType, ColSpec, Object, ParamSchema, ParamSpec, Property, Schema

import pet
from pet.model.storage import FORMAT_VERSION
from pet.scoring.model import Model
from pet.tables.frames import positional_names
from registry.artifact import ABOUT_FILE, CODE_FOLDER, LOADER, MODEL_FOLDER, REPORT_FILE

# What `pet.pyfunc` imports, besides MLflow. No index has petserve itself.
_PACKAGES = (
    "jiter",
    "joblib",
    "lazy-loader",
    "llvmlite",
    "numba",
    "numpy",
    "orjson",
    "pandas",
    "polars",
    "pyarrow",
    "pydantic",
    "scipy",
)

# MLflow puts the code folder first on the import path. A bare `pet` there would hide the installed
# one, with its compiled kernels, from the whole process; so it is packed, behind this module.
_LOADER_SOURCE = '''"""Opens the model with the installed petserve, or else with pet.zip."""

import atexit
import shutil
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path


def _load_pyfunc(data_path):
    found = find_spec("pet")
    if not (found and found.origin and Path(found.origin).with_name("pyfunc.py").exists()):
        folder = tempfile.mkdtemp(prefix="pet-source-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        shutil.unpack_archive(Path(data_path).with_name("code") / "pet.zip", folder)
        sys.path.insert(0, folder)
    from pet import pyfunc

    return pyfunc._load_pyfunc(data_path)
'''


def _requirements() -> list[str]:
    versions = {"mlflow": mlflow.__version__} | {name: metadata.version(name) for name in _PACKAGES}
    # No index has a local build, such as 2.1+mkl.
    return [f"{name}=={version.partition('+')[0]}" for name, version in versions.items()]


def _write_code(folder: Path) -> None:
    folder.mkdir()
    (folder / f"{LOADER}.py").write_text(_LOADER_SOURCE, encoding="utf-8")
    package = Path(pet.__file__).parent
    with zipfile.ZipFile(
        folder / "pet.zip", "w", zipfile.ZIP_DEFLATED, strict_timestamps=False
    ) as archive:
        for file in sorted(package.rglob("*")):
            if file.suffix in (".py", ".pyi", ".html"):
                archive.write(file, file.relative_to(package.parent))


def _signature(model: Model) -> ModelSignature:
    """The model's inputs, outputs and parameters, as MLflow declares them.

    MLflow's own types refuse integers for doubles, gaps in integers, and pandas categories,
    so the inputs are AnyType and the model checks them. MLflow drops undeclared parameters.
    A model fitted on an array declares no inputs: MLflow would refuse an array if they had names,
    and cut a wider one to size if they had none.
    """
    # MLflow reads a property's name as a keyword, and 'cls' would clash with its own.
    shares = [Property(name, AnyType(), required=False) for name in model.classes if name != "cls"]
    names = list(model.schema.names)
    inputs = Schema([ColSpec(AnyType(), name) for name in names])
    return ModelSignature(
        None if names == positional_names(len(names)) else inputs,
        Schema([ColSpec("double", name) for name in model.classes]),
        ParamSchema(
            [ParamSpec("priors", Object(shares), {}), ParamSpec("strict", "boolean", False)]
        ),
    )


def write_folder(
    folder: Path, model: Model, about: dict[str, Any], report: str, run_id: str, model_id: str
) -> None:
    """Write a version's files: the model, about.json, the report and MLflow's own."""
    model.save(folder / MODEL_FOLDER)
    _write_code(folder / CODE_FOLDER)
    python = platform.python_version()
    needs = _requirements()
    pip = {"python": python, "build_dependencies": ["pip"], "dependencies": ["-r requirements.txt"]}
    conda = {"name": "pet", "dependencies": [f"python={python}", "pip", {"pip": needs}]}
    texts = {"python_env.yaml": yaml.safe_dump(pip), "conda.yaml": yaml.safe_dump(conda)}
    texts |= {"requirements.txt": "\n".join(needs) + "\n", REPORT_FILE: report}
    for name, text in (texts | {ABOUT_FILE: json.dumps(about, indent=1)}).items():
        (folder / name).write_text(text, encoding="utf-8")

    description = MLmodel(signature=_signature(model), run_id=run_id, model_id=model_id)
    description.add_flavor("pet", format_version=FORMAT_VERSION, data=MODEL_FOLDER)
    description.add_flavor(
        "python_function",
        loader_module=LOADER,
        code=CODE_FOLDER,
        data=MODEL_FOLDER,
        python_version=python,
        env={"virtualenv": "python_env.yaml", "conda": "conda.yaml"},
    )
    description.save(str(folder / "MLmodel"))
