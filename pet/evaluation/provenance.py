"""What a set of figures rests on: which rows, how they count, and whether the model saw them."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
from pydantic import ConfigDict, with_config

from pet.errors import counted, listed, quoted
from pet.scoring.model import Model
from pet.tables.kinds import KINDS
from pet.tables.schema import Kind
from pet.tables.values import date_text, number_text

HoldOut = Literal["random", "group", "time"]
Period = tuple[str, str]  # the first and the last
MAX_PRIORS = 10  # in a sentence

_HELD: dict[HoldOut, str] = {"random": "at random", "group": "by group", "time": "as the latest"}
_SEEN = {
    True: "The model was trained on these rows, or on many of them, so the metrics flatter.",
    False: "They were not trained on.",
    None: "Whether they were trained on is unknown.",
}


@dataclass(frozen=True)
class Coverage:
    """How many rows a verdict rests on, and which it could not see. As text, it says so.

    `measured` rows have an outcome that counts, and `absent` ones lack it beside them. `open` rows
    are in groups where only some outcomes are known, `open_known` of them. `unseen` rows are in
    groups with next to none, and got the `unseen_actions`. `young` rows are under the horizon.
    """

    rows: int
    measured: int
    absent: int = 0
    open: int = 0
    open_known: int = 0
    unseen: int = 0
    unseen_actions: tuple[str, ...] = ()
    young: int = 0

    def __str__(self) -> str:
        if self.measured == self.rows:
            return f"All {self.rows:,} rows have outcomes."
        where = "with scores in a range"
        if self.unseen_actions:
            where = f"among those given {listed(self.unseen_actions)},"
        reasons = {
            "younger than the horizon": self.young,
            f"{where} where next to no outcome is known": self.unseen,
            f"in groups with only {self.open_known:,} outcomes, perhaps not typical": self.open,
            "without an outcome, taken to be like similar rows with one": self.absent,
        }
        others = "; ".join(
            f"{count:,} {'is' if count == 1 else 'are'} {text}"
            for text, count in reasons.items()
            if count
        )
        return f"Of {self.rows:,} rows, {self.measured:,} have outcomes that count; {others}."


@with_config(ConfigDict(use_attribute_docstrings=True))
@dataclass(frozen=True)
class MeasuredOn:
    """The rows that some metrics were measured on. As text, it is a sentence that says so."""

    rows: int
    file: str | None = None
    hold_out: HoldOut | None = None
    """How they were held out; null if given apart."""
    weight: str | None = None
    """The column of row weights."""
    group: str | None = None
    """The column that keeps rows together."""
    reweighted_to_priors: bool = False
    trained_on: bool | None = None
    """Whether the model saw them; null if unknown."""
    training_file: str | None = None
    training_rows: int | None = None
    time: str | None = None
    """The column that orders the rows."""
    period: Period | None = None
    """Their first and last time."""
    training_period: Period | None = None
    """That of training."""
    coverage: Coverage | None = None
    """Which outcomes were missing; null if none."""

    def to_dict(self) -> dict[str, Any]:
        """Its fields, with names cut so that a record of the history fits in its tag."""
        return {k: v[:150] if isinstance(v, str) else v for k, v in asdict(self).items()}

    @property
    def counted(self) -> str:
        kinds = {True: "training ", False: "held-out " if self.hold_out else "test ", None: ""}
        return counted(self.rows, f"{kinds[self.trained_on]}row")

    @property
    def treatment(self) -> str:
        parts = [f"weighted by {quoted(self.weight)}"] if self.weight else []
        if self.reweighted_to_priors:
            parts.append("reweighted to the priors")
        grouped = [f"grouped by {quoted(self.group)}"] if self.group else []
        return ", ".join([*(parts or ["unweighted"]), *grouped])

    def __str__(self) -> str:
        source = f" of {self.file}" if self.file else ""
        if self.hold_out:
            source += f" (chosen {_HELD[self.hold_out]}, before refitting on all rows)"
        text = f"Measured on {self.counted}{source}, {self.treatment}. {_SEEN[self.trained_on]}"
        return f"{text} {self.coverage}" if self.coverage else text


def period_of(times: np.ndarray, kind: Kind) -> Period | None:
    """The first and the last of some encoded dates or numbers; None if all are missing."""
    known = times[~np.isnan(times)]
    if not len(known):
        return None
    text = date_text if KINDS[kind].is_date else number_text
    return text(known.min()), text(known.max())


def priors_of(model: Model) -> dict[str, float] | None:
    return None if model.priors is None else dict(zip(model.classes, model.priors, strict=True))


def priors_in_words(model: Model, subject: str = "The model") -> str | None:
    if (priors := priors_of(model)) is None:
        return None
    shares = [f"{name} {100 * share:.4g}%" for name, share in priors.items()]
    more = f" and {len(shares) - MAX_PRIORS} more" if len(shares) > MAX_PRIORS else ""
    listing = ", ".join(shares[:MAX_PRIORS]) + more
    return f"{subject} adjusts its probabilities to the priors {listing}."
