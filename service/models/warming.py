"""Loading or compiling the kernels that serving needs, before a request waits for them."""

from pet.decisions.policy import warm_decisions
from pet.explanations.summary import example_row
from pet.scoring.model import Model
from pet.scoring.plain_records import plain_records
from pet.trees.predict.bitvector_kernels import VECTOR_ROWS
from service.codecs.json_reader import warm_reader


def warm(model: Model) -> None:
    """Run every kernel that a request can reach."""
    rows = [example_row(model)]
    model.leaves(rows, evidence=True, reasons={"class": model.classes[0]}).records()
    plain_records(model.score(rows * VECTOR_ROWS), slice(1))
    warm_decisions(model)
    warm_reader()
