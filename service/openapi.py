"""The OpenAPI document as YAML. `python -m service.openapi` prints it, for openapi.yaml."""

import json

import yaml

from registry.store import Store
from service.app import create_app
from service.settings import Settings


def as_yaml() -> str:
    # Through JSON, or YAML would write shared objects as anchors.
    document = json.loads(json.dumps(create_app(Settings(), Store()).app.openapi()))
    return yaml.safe_dump(document, sort_keys=False, width=100)


if __name__ == "__main__":
    print(as_yaml(), end="")
