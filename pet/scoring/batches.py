"""Answering a question about a file, a batch at a time."""

import pickle
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import IO, Any, NamedTuple

import numpy as np
import polars as pl

from pet.decisions.capacity import Assignment, assign
from pet.errors import PetError
from pet.scoring.query import EncodedRows, Query
from pet.scoring.rejects import Reject, rejects_of
from pet.scoring.results import Results
from pet.sources.batch import Batch, stacked, stacked_column
from pet.sources.files import partition_of
from pet.sources.for_model import read_as
from pet.sources.read_options import ReadOptions
from pet.sources.source import Source, open_source
from pet.tables.encoding import count_warnings
from pet.tables.parsing import Kinds
from pet.tables.rows import match_column
from pet.trees.predict.averaging import Budget

RESULT_CELLS = 2_000_000  # bounds a batch's probabilities


@dataclass
class JobCounts:
    """The counts of a job's rows, rejects and warnings, and its remarks."""

    rows: int = 0
    rejected: int = 0
    warnings: Counter[tuple[str, str]] = field(default_factory=Counter)
    remarks: list[str] = field(default_factory=list)

    def add(self, other: "JobCounts") -> None:
        self.rows += other.rows
        self.rejected += other.rejected
        self.warnings += other.warnings
        self.remarks += other.remarks


@dataclass(frozen=True)
class Part:
    """Rows ready to score, with their places in the input, and ids and kept cells untouched."""

    frame: pl.DataFrame
    positions: np.ndarray
    ids: pl.Series | None
    read: EncodedRows | None = None  # kept from checking the rows, to spare a second encoding
    kept: pl.DataFrame | None = None

    def take(self, rows: np.ndarray) -> "Part":
        ids = None if self.ids is None else self.ids.gather(rows)
        kept = None if self.kept is None else self.kept[rows]
        return Part(self.frame[rows], self.positions[rows], ids, kept=kept)

    def copied(self) -> "Part":
        """The same with text of its own. Rows that were taken keep all their batch's alive."""

        def copy(column: pl.Series) -> pl.Series:
            if column.dtype != pl.String:
                return column
            return pl.Series(column.name, column.to_arrow(compat_level=pl.CompatLevel.oldest()))

        frame = pl.DataFrame(list(map(copy, self.frame)))
        kept = None if self.kept is None else pl.DataFrame(list(map(copy, self.kept)))
        return Part(frame, self.positions, None if self.ids is None else copy(self.ids), kept=kept)


class Answered(NamedTuple):
    """Rows with their answer. Between them, a job's have each of its rows once."""

    read: EncodedRows
    results: Results
    unlisted_only: bool = False  # the listed rows go on to a later round of the ranking


def join_parts(parts: list[Part]) -> Part:
    if len(parts) == 1:
        return parts[0]
    pieces = [part.ids for part in parts if part.ids is not None]
    ids = stacked_column(pieces) if pieces else None
    if ids is not None and ids.dtype == pl.Object:  # a column of results has one type
        ids = pl.concat([piece.cast(pl.String) for piece in pieces])
    positions = np.concatenate([part.positions for part in parts])
    frames = [part.kept for part in parts if part.kept is not None]
    kept = stacked(frames) if frames else None
    return Part(stacked([part.frame for part in parts]), positions, ids, kept=kept)


class _Spool:
    """Parts set aside in a file, to be gone through again: standard input cannot be read twice."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.kept: list[Part | None] = []  # None for one that is in the file

    def keeping(self, parts: Iterable[Part]) -> Iterator[Part]:
        for part in parts:
            bare = replace(part, read=None)
            if pl.Object in [*part.frame.dtypes, getattr(part.ids, "dtype", None)]:
                self.kept.append(bare)  # polars cannot write mixed columns
            else:
                self.kept.append(None)
                pickle.dump(bare, self.file)
            yield part

    def __iter__(self) -> Iterator[Part]:
        self.file.seek(0)
        return (part or pickle.load(self.file) for part in self.kept)


def _rejects(batch: Batch, first: int) -> pl.DataFrame:
    """The rows with faults, each with its index and its reasons."""
    rejects = rejects_of(batch.faults)
    rows = np.array([each.index for each in rejects], np.int64)
    texts = [each.reason for each in rejects]
    own = {"index": first + batch.start + rows, "reason": pl.Series(texts, dtype=pl.String)}
    cells = (c.alias(f"input_{c.name}") if c.name in own else c for c in batch.frame[rows])
    return pl.DataFrame([*pl.DataFrame(own), *cells])


class FileJob:
    """One query, answered for the rows of one file or several.

    Bad rows go to `reject` with their reasons, or under the option `rejects` into that list;
    otherwise the first one raises. `on_scored` is shown every row that is scored, listed or not,
    before its result is given out. Its rows have the `optional` columns too, as `read_as` reads
    those `beside` the others.
    """

    def __init__(
        self,
        query: Query,
        reject: Callable[[pl.DataFrame], None] | None = None,
        budget: Budget | None = None,
    ) -> None:
        self.query = query
        self.reject = reject
        self.budget = budget
        self.tally = JobCounts()
        self.rejects: list[Reject] = []
        self.on_scored: Callable[[Answered], None] = lambda answered: None
        self.optional: Kinds = {}

    def _read(self, part: Part) -> EncodedRows:
        return part.read or self.query.read(part.frame, is_parsed=True)

    def parts(self, table: Source) -> Iterator[Part]:
        query = self.query
        first = self.tally.rows
        name = query.options.id
        schema = query.model.schema
        for batch, parsed in read_as(table, query.columns, schema, beside=self.optional):
            rows = np.arange(parsed.height)
            ids = (
                None
                if name is None
                else batch.frame[match_column(name, parsed.columns, ()) or name]
            )
            kept = pl.DataFrame(query.kept(batch.frame.get_column)) if query.options.keep else None
            part = Part(parsed, first + batch.start + rows, ids, kept=kept)
            self.tally.rows += len(rows)
            read = self._read(part)
            if self.reject is None and not query.options.rejects:
                batch.faults += [next(issue.errors()) for issue in read.encoded.faults]
                batch.raise_first_fault()
            else:
                batch.faults += [error for issue in read.encoded.faults for error in issue.errors()]
                self._set_aside(batch, part, first)
                if batch.faults:
                    part = part.take(np.delete(rows, [fault.row for fault in batch.faults]))
                    self.tally.rejected += len(rows) - len(part.positions)
                    read = self._read(part)
            self.tally.warnings += count_warnings(read.encoded.warnings)
            yield replace(part, read=read)
        self.tally.remarks += table.remarks

    def _set_aside(self, batch: Batch, part: Part, first: int) -> None:
        if self.reject:
            self.reject(_rejects(batch, first))
            return
        for each in rejects_of(batch.faults):
            own = None if part.ids is None else part.ids[each.index]
            self.rejects.append(each._replace(index=int(part.positions[each.index]), id=own))

    def parts_of_file(self, data: Any, options: ReadOptions, name: str | None) -> Iterator[Part]:
        """`name` tells this file from the others of its folder, in errors and remarks."""
        prefix = f"{name}: " if name else ""
        said = len(self.tally.remarks)
        try:
            yield from self.parts(open_source(data, options, partition=partition_of(name or "")))
        except PetError as error:
            raise PetError(f"{prefix}{error}") from None
        self.tally.remarks[said:] = [prefix + remark for remark in self.tally.remarks[said:]]

    def answer(
        self, part: Part, preliminary: Query | None = None, assigned: Assignment | None = None
    ) -> Results:
        """`preliminary` stands in for the query in an early round of a ranking."""
        read = self._read(part)
        results = (preliminary or self.query).answer_read(read, self.budget, assigned)
        results.positions = part.positions
        results.ids = part.ids
        results.kept = None if part.kept is None else part.kept.to_dict()
        self.on_scored(Answered(read, results, preliminary is not None))
        return results

    def shortlist(self, parts: Iterable[Part]) -> Part:
        """The rows that can still make the ranking, in input order. A row's score does not depend
        on its batch, so ranking these again gives the ranking of the whole."""
        ranking = self.query.ranking
        if ranking is None or ranking.top is None:
            return join_parts([replace(part, read=None) for part in parts])
        # One more than is listed, to tell whether the last place is tied.
        bare = ranking.model_copy(
            update={"evidence": False, "reasons": None, "top": ranking.top + 1}
        )
        query = Query(self.query.model, bare)

        def best(part: Part) -> Part:
            return part.take(np.sort(self.answer(part, query).rows)).copied()

        pool: list[Part] = []
        for part in parts:
            pool.append(best(part))
            # Thinning only when the pool has doubled keeps the work linear, with groups too.
            if sum(each.frame.height for each in pool[1:]) > max(pool[0].frame.height, 10_000):
                pool = [best(join_parts(pool))]
        return join_parts(pool)

    def _in_sizes(self, parts: Iterable[Part]) -> Iterator[Part]:
        size = max(1, RESULT_CELLS // len(self.query.model.classes))
        for part in parts:
            if part.frame.height <= size:
                yield part
            else:
                rows = np.arange(part.frame.height)
                yield from map(part.take, np.split(rows, rows[size::size]))

    def _within_capacity(self, parts: Iterable[Part], again: Iterable[Part]) -> Iterator[Results]:
        """Two passes over the same parts. Between them, only each row's costs are in memory."""
        query = self.query
        assert query.costs
        reads = map(self._read, self._in_sizes(parts))
        expected = np.concatenate([query.expected_costs(read, self.budget) for read in reads])
        whole = assign(query.costs.actions, expected, query.capacity)
        del expected
        start = 0
        for part in self._in_sizes(again):
            chosen = whole.chosen[start : start + part.frame.height]
            start += len(chosen)
            yield self.answer(part, assigned=whole._replace(chosen=chosen))

    def results(self, parts: Iterable[Part]) -> Iterator[Results]:
        if self.query.ranking:
            results = self.answer(self.shortlist(parts))
            results.dropped_warnings = self.tally.warnings - count_warnings(results.findings)
            yield results
        elif not self.query.capacity:
            yield from map(self.answer, self._in_sizes(parts))
        elif isinstance(parts, list):
            yield from self._within_capacity(parts, parts)
        else:
            with tempfile.TemporaryFile() as file:
                spool = _Spool(file)
                yield from self._within_capacity(spool.keeping(parts), spool)
