"""A source that is read once, and can then be gone through again."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace

from pet.errors import PetError
from pet.sources.batch import Batch, Choose
from pet.sources.blocks import Blocks, bar
from pet.sources.source import Source
from pet.tables.rows import ColumnMatcher


class Recorded(Source):
    """Keeps the columns of its first reading, and those that later ones may `also` want."""

    def __init__(self, source: Source, also: Collection[str]) -> None:
        super().__init__(source, source.options)
        self.also = also
        self.kept: Blocks | None = None

    def _record(self, expected: Collection[str], choose: Choose) -> Blocks:
        source = self.data

        def choose_more(names: list[str]) -> list[str]:
            self.names = names
            chosen = list(choose(names))
            matcher = ColumnMatcher(names, self.also)
            for name in self.also:
                with suppress(PetError):  # the reading that wants it will refuse
                    chosen += filter(None, [matcher.find(name)])
            return list(dict.fromkeys(chosen))

        kept = Blocks()
        advance = bar("Reading")
        for batch in source.batches(expected, choose_more):
            kept.append((self.names, batch), batch.frame.height)
            advance(len(kept))
        self.learn_from(source)
        self.options = source.options
        self.remarks = source.remarks
        return kept

    def batches(self, expected: Collection[str], choose: Choose) -> Iterator[Batch]:
        if self.kept is None:
            self.kept = self._record(expected, choose)
        for names, batch in self.kept:
            chosen = choose(names)
            others = set(batch.frame.columns).difference(chosen)
            faults = [fault for fault in batch.faults if fault.column not in others]
            yield replace(batch, frame=batch.frame[chosen], faults=faults)
