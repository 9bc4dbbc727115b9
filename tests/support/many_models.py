"""A registry of many models, which share two versions' files."""

from collections.abc import Iterable

import pet
import registry
from registry.store import Store
from tests.support.generated import draw_table


def register_many(names: Iterable[str]) -> None:
    """Each has versions 1 and 2, with 1 as the champion."""
    table = draw_table(500, 8, 2, 0)
    for seed in range(2):
        fitted = pet.learner("tree", random_state=seed).fit(table.drop("class"), table["class"])
        registry.log_model(fitted, "original")
    with Store().client() as client:
        versions = [client.get_model_version("original", number) for number in "12"]
        for name in names:
            client.create_registered_model(name)
            for each in versions:
                client.create_model_version(name, str(each.source), each.run_id, each.tags)
            client.set_registered_model_alias(name, "champion", "1")
