"""The numbers that set the width of a model's plausible ranges."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

_Part = Annotated[float, Field(ge=0, le=1e15)]


@dataclass(frozen=True)
class Uncertainty:
    """An answer's variance, as a multiple of p (1 - p), is taken to be

    disagreement * the trees' variance + leaf_noise / the support + floor

    These are stored, so that a model's ranges stay as they were when later ones are set otherwise.
    """

    disagreement: Annotated[float, Field(ge=1e-15, le=1e15)]
    leaf_noise: _Part
    floor: _Part  # the error that the leaves cannot show
    text_variances: tuple[_Part, ...] = ()  # of the log-odds that each text adds
