"""What is compared with training: each feature's values, or a text's length and known words."""

from dataclasses import dataclass, replace
from typing import ClassVar

from pet.tables.distribution import N_BINS, Distribution
from pet.tables.lexicon import KNOWN, LENGTH
from pet.tables.schema import Feature, Schema


@dataclass(frozen=True)
class TextMeasure(Feature):
    """One measure of a text feature, as a number under that feature's name."""

    step: ClassVar[float]  # the least fall that counts
    fall: ClassVar[str]  # what a great one suggests

    @classmethod
    def of(cls, name: str, seen: Distribution) -> "TextMeasure":
        """A measure that was nearly always at its highest has one bin, and needs one below it."""
        if len(seen.shares) == 1:
            below = seen.shares[0] / N_BINS if seen.low < seen.high else 0.0
            shares = below, seen.shares[0] - below
            seen = replace(seen, edges=(seen.high - cls.step,), shares=shares)
        return cls(name, "numeric", distribution=seen)


class Length(TextMeasure):
    step = 1.0
    fall = "looks cut short"

    def text(self, code: float) -> str:
        return f"{code:,.0f} word{'s' * (code != 1)} long"


class KnownShare(TextMeasure):
    step = 0.01
    fall = "has many words that training did not, as if its language or its source had changed"

    def text(self, code: float) -> str:
        return f"{code:.0%} made of known words"


def measures_of(schema: Schema, place: int) -> dict[int, Feature]:
    """What is compared of one feature, by its row in the model's matrix."""
    feature = schema.features[place]
    if (seen := feature.distribution) is None:
        return {}
    if not feature.is_text:
        return {place: feature}
    start = schema.measure_rows[place].start
    measures: dict[int, Feature] = {start + LENGTH: Length.of(feature.name, seen)}
    if (known := schema.lexicon_of[place].known) and seen.missing < 1:  # it leaves out the gaps
        filled = 1 - seen.missing
        shares = tuple(filled * share for share in known.shares)
        known = replace(known, rows=round(known.rows / filled), missing=seen.missing, shares=shares)
        measures[start + KNOWN] = KnownShare.of(feature.name, known)
    return measures
