"""Keeping a job from writing over what it reads."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pet.errors import PetError, quoted
from pet.sources.addresses import Location, is_address, location_of
from pet.sources.connections import Database


def _place(location: Location) -> Any:
    """What all the addresses of one file, object or database have in common."""
    if not isinstance(location, Database):
        return location.resolve()
    is_file = location.url.get_backend_name() == "sqlite"
    return Path(str(location)).resolve() if is_file else str(location)


def _locations(given: Iterable[Any]) -> list[Location]:
    return [location_of(each) for each in given if is_address(each)]


def refuse_overwriting(
    outputs: Iterable[Any], inputs: Iterable[Any], table: str | None = None
) -> None:
    """Whatever is not an address is passed over. `table` is the one read, if an input has many."""
    from pet.sources.files import is_delta  # with it comes Arrow, which help can do without

    sources = _locations(inputs)
    taken = set(map(_place, sources))
    tables = {(_place(each), getattr(each, "table", None) or table) for each in sources}
    for output in _locations(outputs):
        place = _place(output)
        if isinstance(output, Database):
            if (place, output.table) in tables:
                raise PetError(f"the table {quoted(output.table)} is given twice; name another")
            tables.add((place, output.table))
        elif place in taken and (output.is_file() or not output.exists()):
            raise PetError(f"{output} is given twice; writing to it would lose data")
        elif any(each in taken and is_delta(each) for each in place.parents):
            raise PetError(f"{output} is inside the Delta table that is read; write it elsewhere")
        taken.add(place)
