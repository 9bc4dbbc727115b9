"""Scoring tables with a version, into results that appear whole or not at all."""

import logging
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from itertools import chain
from typing import IO, Any, Literal

import polars as pl

from pet.decision_log.blocks import Recorder, role_columns
from pet.decision_log.reading import configured_folder
from pet.decision_log.writing import PendingRecords
from pet.errors import PetError, counted, quoted
from pet.scoring.batches import Answered, FileJob, JobCounts, Part
from pet.scoring.encoded_json import line_pieces, reply_pieces
from pet.scoring.options import ScoreOptions, parse_options
from pet.scoring.query import Query
from pet.scoring.results import Results, stamped
from pet.sources.addresses import Address, AnyPath, Location, is_address, location_of
from pet.sources.connections import Database
from pet.sources.files import relative_name, table_files
from pet.sources.overwriting import refuse_overwriting
from pet.sources.read_options import ReadOptions
from pet.sources.sinks import Sinks, form_of, sink_of
from pet.sources.table_writers import open_writer
from registry.artifact import LoadedVersion

log = logging.getLogger(__name__)

MAX_REMARKS = 20  # a folder can have thousands of files

NamedFiles = list[tuple[Any, str | None]]


def named_files(data: Any, remarks: list[str]) -> NamedFiles:
    """The tables of an address, each with its name in the folder, if that is one."""
    source = location_of(data) if is_address(data) else data
    if not isinstance(source, AnyPath):
        return [(source, None)]
    return [
        (path, None if path == source else str(relative_name(path, source)))
        for path in table_files(source, remarks)
    ]


def log_warnings(counts: Mapping[tuple[str, str], int]) -> None:
    for (column, kind), count in counts.items():
        log.warning(f"Warning: column {column!r}: {kind} in {counted(count, 'row')}")


def parts_of(
    job: FileJob,
    files: NamedFiles,
    reading: ReadOptions,
    advance: Callable[[int], None] = lambda rows: None,
) -> Iterator[Part]:
    for path, name in files:
        for part in job.parts_of_file(path, reading, name):
            yield part
            advance(job.tally.rows)


def _say_ranking(results: Results) -> None:
    summary = results.summary()
    value = summary.get("expected_value")
    kind = "a net" if results.is_net else "an"
    worth = "" if value is None else f", with {kind} expected value of {value:,.2f}"
    hits = f"{summary['expected_hits']:,.1f} of the {len(results):,} rows listed"
    log.info(f"Expect {hits} to be {summary['class']!r}{worth}.")
    if results.budget is not None:
        gap = f"more than {results.shortfall:.3g} above it" if results.shortfall else "more"
        spend = f"{summary['expected_spend']:,.2f} of the budget of {results.budget:,.2f}"
        log.info(f"The list costs {spend}. No other list within it returns {gap}.")
    if results.last_place_tied:
        log.info(
            "The last place is tied: a row that was left out is as good as one that is listed."
        )


def _with_totals_said(batches: Iterable[Results]) -> Iterator[Results]:
    counts: Counter[str] = Counter()
    prices: dict[str, float] = {}
    for results in batches:
        if results.ranks is not None:
            _say_ranking(results)
        if results.prices:
            prices = results.prices
            counts.update(results.actions)
        yield results
    for action, price in prices.items():
        log.info(
            f"{quoted(action)} got {counts[action]:,} of {counts.total():,} rows, at a price of "
            f"{price:,.6g} that the costs shown leave out."
        )


@contextmanager
def _standard_output() -> Iterator[IO[bytes]]:
    """Standard output, held back so that a late bad row leaves no half table in a redirect."""
    with tempfile.TemporaryFile() as held:
        yield held
        held.seek(0)
        shutil.copyfileobj(held, sys.stdout.buffer)
        sys.stdout.buffer.flush()


def _pending_records(loaded: LoadedVersion, job: FileJob) -> PendingRecords | None:
    """If the decision log is on, the records that the job will now add to."""
    if (folder := configured_folder()) is None:
        return None
    version = loaded.version
    recorder = Recorder(job.query, role_columns(loaded.about.columns.model_dump()))
    job.optional = recorder.optional
    records = PendingRecords(folder, version.name, version.number, recorder)

    def on_scored(answered: Answered) -> None:
        answered.results.logged_as = records.origin.name
        records.add(recorder.block(*answered))

    job.on_scored = on_scored
    return records


def _no_results(job: FileJob, records: PendingRecords | None) -> Results:
    """Results without rows, which show the columns to come."""
    results = job.query.answer(pl.DataFrame(schema=dict.fromkeys(job.query.columns, pl.Null)))
    results.logged_as = records.origin.name if records else None
    return results


def _writer(
    sinks: Sinks, output: Location | None, form: str, loaded: LoadedVersion, remarks: list[str]
) -> Callable[[Iterable[Any]], None]:
    """The function that writes batches, each `Results` or the table that a cluster made of them."""
    if isinstance(output, Database):
        write = sinks.table(output, remarks)
    else:
        out = sinks.file(output) if output else sinks.enter_context(_standard_output())
        if form == "json":
            return lambda batches: out.writelines(
                chain(reply_pieces(loaded.head, batches), [b"\n"])
            )
        if form == "records":
            return lambda batches: out.writelines(line_pieces(loaded.stamp, batches))
        write = sinks.enter_context(open_writer(form, out, remarks))

    def write_tables(batches: Iterable[Any]) -> None:
        for batch in batches:
            frame = batch.to_frame() if isinstance(batch, Results) else batch
            write(stamped(frame, loaded.stamp))

    return write_tables


def _form(output: Location | None, as_json: bool, options: ScoreOptions) -> str:
    is_nested = options.evidence or options.reasons
    if output is None:
        return "json" if as_json or is_nested else "csv"
    form = form_of(output)
    if as_json and form not in ("json", "jsonl"):
        raise PetError("--json needs a .json or .jsonl file")
    return "records" if is_nested and form == "jsonl" else form


def sinks_of(
    output: Address | None, into: str | None, rejects: Address | None, rejects_into: str | None
) -> tuple[Location | None, Location | None]:
    """Where results go, and rejects. A table of rejects is beside the results' by default."""
    results = sink_of(output, into)
    if rejects is None and rejects_into is not None and isinstance(results, Database):
        rejects = results
    return results, sink_of(rejects, rejects_into, "--rejects-into")


def score_files(
    loaded: LoadedVersion,
    source: Any,
    kind: str,
    asked: dict[str, Any],
    reading: ReadOptions,
    progress: Callable[[], Any] = lambda: nullcontext(lambda title: lambda rows: None),
    *,
    output: Location | None,
    as_json: bool = False,
    rejects: Location | None,
    scheduler: str | None,
) -> JobCounts:
    """Score, rank or decide the tables of `source`, and write to `output` or standard output."""
    options = parse_options(kind, asked)
    remarks = list[str]()
    files = named_files(source, remarks)
    form = _form(output, as_json, options)
    refuse_overwriting([output, rejects], [path for path, _ in files], reading.table)
    if scheduler and kind != "rank" and form in ("json", "records"):
        raise PetError(
            "a cluster gives tables: leave out --json, and write reasons and evidence "
            "as CSV or Parquet"
        )
    if rejects and form_of(rejects) == "json":
        raise PetError("rejects are a table: write .csv, .parquet or .jsonl")
    job = FileJob(Query(loaded.model, options))

    of_rejects: list[str] = []
    with Sinks() as stack:
        if records := _pending_records(loaded, job):
            stack.enter_context(records)
        write = _writer(stack, output, form, loaded, remarks)
        if form == "database":  # so that a table that does not suit is refused before the work
            write([_no_results(job, records)])
        if rejects:
            job.reject = stack.table(rejects, of_rejects)
        advance = stack.enter_context(progress())("Rows scored")  # gone before results are printed
        batches: Iterable[Any]
        if scheduler is None:
            batches = _with_totals_said(job.results(parts_of(job, files, reading, advance)))
        else:
            from pet.cluster import connect  # with it comes all of training

            cluster = stack.enter_context(connect(scheduler))
            batches = cluster.answers(job, files, reading, records)
            if job.query.needs_all_rows:
                batches = _with_totals_said(job.results(batches))
        write(batches)
        if records:
            records.commit()

    of_files = job.tally.remarks
    if (more := len(of_files) - MAX_REMARKS) > 0:
        of_files = [*of_files[:MAX_REMARKS], f"There are {more:,} more remarks on files."]
    for remark in (*of_files, *remarks, *(f"{rejects}: {each}" for each in of_rejects)):
        log.info(remark)
    log_warnings(job.tally.warnings)
    if rejects:
        place = rejects.table if isinstance(rejects, Database) else rejects
        log.info(f"Set {job.tally.rejected:,} of {job.tally.rows:,} rows aside in {place}.")
    if isinstance(output, Database):
        log.info(f"Appended the results to {quoted(output.table)} in {output}.")
    return job.tally


def score(
    ref: str,
    data: Any,
    output: Address,
    *,
    into: str | None = None,
    kind: Literal["score", "rank", "decide"] = "score",
    rejects: Address | None = None,
    rejects_into: str | None = None,
    scheduler: str | None = None,
    reading: ReadOptions | None = None,
    **options: Any,
) -> JobCounts:
    """Score a table into a file, an object or a database, all or nothing, as `pet score` does.

    Returns the counts `rows` and `rejected`.

    Args:
        data: A path, an object store's address, a `pet.Database` or a table in memory.
        output: A path, an object store's address, or a database's.
        into: The database's table to append to. It is created if it is absent.
        kind: The method of `pet.Model` to answer as, which takes the other `options`.
        rejects: Where to set bad rows aside. Without it, the first one raises.
        rejects_into: A table for them, in the database of `rejects`, or else of `output`.

    >>> import registry
    >>> registry.score("loans", applications, "bank.db", into="scores", keep=["region"]).rows
    100
    """
    from registry.loading import load_ref
    from registry.store import Store

    if kind not in ("score", "rank", "decide"):
        raise PetError(f"the kind is 'score', 'rank' or 'decide', not {quoted(kind)}")
    results, aside = sinks_of(output, into, rejects, rejects_into)
    return score_files(
        load_ref(Store(), ref),
        data,
        kind,
        {name.removesuffix("_"): value for name, value in options.items()},
        reading or ReadOptions(),
        output=results,
        rejects=aside,
        scheduler=scheduler,
    )
