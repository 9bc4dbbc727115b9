"""Scoring files with a version, into results that appear whole or not at all."""

import logging
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any

from pet.decision_log.blocks import Recorder, role_columns
from pet.decision_log.reading import configured_folder
from pet.decision_log.writing import PendingRecords
from pet.errors import PetError, counted, quoted
from pet.scoring.batches import Answered, FileJob, Part
from pet.scoring.encoded_json import line_pieces, reply_pieces
from pet.scoring.options import ScoreOptions, parse_options
from pet.scoring.query import Query
from pet.scoring.results import Results, stamped
from pet.sources.files import table_files
from pet.sources.overwriting import refuse_overwriting
from pet.sources.read_options import ReadOptions
from pet.sources.table_writers import format_of, open_writer, output_file
from registry.artifact import LoadedVersion

log = logging.getLogger(__name__)

MAX_REMARKS = 20  # a folder can have thousands of files


def named_files(source: Path, remarks: list[str]) -> dict[Path, str | None]:
    """The tables of `source`, each with its name in the folder, if that is one."""
    return {
        path: None if path == source else str(path.relative_to(source))
        for path in table_files(source, remarks)
    }


def log_warnings(counts: Mapping[tuple[str, str], int]) -> None:
    for (column, kind), count in counts.items():
        log.warning(f"Warning: column {column!r}: {kind} in {counted(count, 'row')}")


def parts_of(
    job: FileJob,
    files: Mapping[Path, str | None],
    reading: ReadOptions,
    advance: Callable[[int], None] = lambda rows: None,
) -> Iterator[Part]:
    for path, name in files.items():
        for part in job.parts_of_file(path, reading, name):
            yield part
            advance(job.tally.rows)


def _say_ranking(results: Results) -> None:
    summary = results.summary()
    value = summary.get("expected_value")
    worth = "" if value is None else f", with an expected value of {value:,.2f}"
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


def _write(
    out: IO[bytes], form: str, loaded: LoadedVersion, batches: Iterable[Any], remarks: list[str]
) -> None:
    """Write batches, each `Results` or the table that a cluster has made of them."""
    if form == "json":
        out.writelines(chain(reply_pieces(loaded.head, batches), [b"\n"]))
    elif form == "records":
        out.writelines(line_pieces(loaded.stamp, batches))
    else:
        with open_writer(form, out, remarks) as write:
            for batch in batches:
                frame = batch.to_frame() if isinstance(batch, Results) else batch
                write(stamped(frame, loaded.stamp))


def _form(output: Path | None, as_json: bool, options: ScoreOptions) -> str:
    is_nested = options.evidence or options.reasons
    if output is None:
        return "json" if as_json or is_nested else "csv"
    form = format_of(output)
    if (as_json or options.evidence) and form not in ("json", "jsonl"):
        raise PetError("--json and --evidence need a .json or .jsonl file")
    return "records" if is_nested and form == "jsonl" else form


def score_files(
    loaded: LoadedVersion,
    source: Path,
    kind: str,
    asked: dict[str, Any],
    reading: ReadOptions,
    progress: Callable[[], Any],
    *,
    output: Path | None,
    as_json: bool,
    rejects: Path | None,
    scheduler: str | None,
) -> None:
    """Score, rank or decide the tables of `source`, and write to `output` or standard output."""
    options = parse_options(kind, asked)
    remarks = list[str]()
    files = named_files(source, remarks)
    form = _form(output, as_json, options)
    refuse_overwriting([output, rejects], files)
    if scheduler and kind != "rank" and form in ("json", "records"):
        raise PetError(
            "a cluster gives tables: leave out --json and --evidence, "
            "and write reasons as CSV or Parquet"
        )
    if rejects and format_of(rejects) == "json":
        raise PetError("rejects are a table: write .csv, .parquet or .jsonl")
    job = FileJob(Query(loaded.model, options))

    of_rejects: list[str] = []
    with ExitStack() as stack:
        if records := _pending_records(loaded, job):
            stack.enter_context(records)
        out = stack.enter_context(output_file(output) if output else _standard_output())
        if rejects:
            aside = stack.enter_context(output_file(rejects))
            job.reject = stack.enter_context(open_writer(format_of(rejects), aside, of_rejects))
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
        _write(out, form, loaded, batches, remarks)
        if records:
            records.commit()

    of_files = job.tally.remarks
    if (more := len(of_files) - MAX_REMARKS) > 0:
        of_files = [*of_files[:MAX_REMARKS], f"There are {more:,} more remarks on files."]
    for remark in (*of_files, *remarks, *(f"{rejects}: {each}" for each in of_rejects)):
        log.info(remark)
    log_warnings(job.tally.warnings)
    if rejects:
        log.info(f"Set {job.tally.rejected:,} of {job.tally.rows:,} rows aside in {rejects}.")
