"""Keeping a job from writing over what it reads."""

from collections.abc import Iterable
from pathlib import Path

from pet.errors import PetError


def refuse_overwriting(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    taken = {path.resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if path.resolve() in taken and (path.is_file() or not path.exists()):
            raise PetError(f"{path} is given twice; writing to it would lose data")
        taken.add(path.resolve())
