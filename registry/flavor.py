"""The folder that MLflow stores for a model: our files, and what pyfunc needs to open them."""

import json
import platform
from pathlib import Path
from typing import Any

import yaml
from mlflow.models import Model as MLmodel
from mlflow.models import ModelSignature
from mlflow.types.schema import AnyType, ColSpec, Object, ParamSchema, ParamSpec, Property, Schema

from pet import __version__
from pet.model import Model
from pet.storage import FORMAT_VERSION
from registry.artifact import ABOUT_FILE, LOADER, MODEL_FOLDER, REPORT_FILE


def _signature(model: Model) -> ModelSignature:
    """The model's inputs, outputs and parameters, as MLflow declares them.

    MLflow's own types refuse integers for doubles, gaps in integers, and pandas categories,
    so the inputs are AnyType and the model checks them. MLflow drops undeclared parameters.
    """
    # MLflow reads a property's name as a keyword, and 'cls' would clash with its own.
    shares = [Property(name, AnyType(), required=False) for name in model.classes if name != "cls"]
    return ModelSignature(
        Schema([ColSpec(AnyType(), name) for name in model.schema.names]),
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
    python, needs = platform.python_version(), f"petserve=={__version__}"
    pip = {"python": python, "build_dependencies": ["pip"], "dependencies": ["-r requirements.txt"]}
    conda = {"name": "pet", "dependencies": [f"python={python}", "pip", {"pip": [needs]}]}
    texts = {"python_env.yaml": yaml.safe_dump(pip), "conda.yaml": yaml.safe_dump(conda)}
    texts |= {"requirements.txt": f"{needs}\n", REPORT_FILE: report}
    for name, text in (texts | {ABOUT_FILE: json.dumps(about, indent=1)}).items():
        (folder / name).write_text(text, encoding="utf-8")

    description = MLmodel(signature=_signature(model), run_id=run_id, model_id=model_id)
    description.add_flavor("pet", format_version=FORMAT_VERSION, data=MODEL_FOLDER)
    description.add_flavor(
        "python_function",
        loader_module=LOADER,
        data=MODEL_FOLDER,
        python_version=python,
        env={"virtualenv": "python_env.yaml", "conda": "conda.yaml"},
    )
    description.save(str(folder / "MLmodel"))
