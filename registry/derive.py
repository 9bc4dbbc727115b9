"""Registering a challenger made from a registered version, without training."""

from dataclasses import replace
from typing import Any

from pet.scoring.model import Capacity, CostMatrix, Model, Table
from pet.training.job import TrainedModel
from registry.artifact import LoadedVersion
from registry.evidence import load_fingerprints
from registry.loading import load_ref
from registry.publishing import check_publishable, publish
from registry.store import Store


def register_variant(
    store: Store, loaded: LoadedVersion, trained: TrainedModel, note: str, **changed: Any
) -> LoadedVersion:
    """Register a model that has the trees of `loaded` as the challenger.

    It keeps how that was trained, and its fingerprints, so it can be promoted on evidence.
    `changed` are fields of `About`, and `note` becomes its description in MLflow.
    """
    check_publishable(store, name := loaded.version.name)
    about = loaded.about.model_copy(update=changed | {"fingerprints": None})  # it gets its own copy
    trained = replace(trained, fingerprints=load_fingerprints(store, loaded))
    return publish(store, name, trained, about, note)


def register_policy(store: Store, loaded: LoadedVersion, new_model: Model) -> LoadedVersion:
    note = (
        f"The trees of {loaded.version}, with a new policy. That version's report has the curves."
    )
    reference = loaded.about.reference and replace(loaded.about.reference, actions=None, cost=None)
    return register_variant(store, loaded, TrainedModel(new_model), note, reference=reference)


def set_policy(
    ref: str, costs: CostMatrix, capacity: Capacity | None = None, rows: Table | None = None
) -> int:
    """Register a challenger with the trees of `ref` and a stored policy; return its version.

    The arguments are those of `Model.with_policy`.

    >>> import registry
    >>> version = registry.log_model(classifier, "loans")
    >>> costs = {"approve": {"good": 0, "bad": 3}, "decline": {"good": 1, "bad": 0}}
    >>> registry.set_policy(f"loans@v{version}", costs) - version
    1
    """
    loaded = load_ref(store := Store(), ref)
    model = loaded.model.with_policy(costs, capacity, rows)
    return register_policy(store, loaded, model).version.number
