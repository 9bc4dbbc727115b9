"""The commands by job, and how a failure is reported."""

import logging
import os
import signal
import sys
from functools import cache
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperGroup

from pet import PetError, __version__
from pet.sources.connections import without_passwords
from pet_cli.commands import (
    challengers,
    champions,
    demo,
    export,
    inspecting,
    log,
    papers,
    score,
    serve,
)
from pet_cli.console import Remarks, say
from pet_cli.signatures import PanelledCommand, command_of

JOBS: dict[str, list[Any]] = {
    "Start": [demo.demo],
    "Train": [challengers.train, challengers.policy, challengers.recalibrate],
    "Inspect": [inspecting.models, inspecting.show, inspecting.evaluate],
    "Promote": [champions.promote, champions.canary, champions.rollback, champions.history],
    "Score": [serve.serve, serve.key, score.score, score.rank, score.decide, export.export],
    "Follow up": [log.monitor, log.log, log.audit, log.forget],
    "The papers' tools": [papers.compare, papers.tests],
}


class _ByJob(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for job, functions in JOBS.items():
            names = [each.__name__ for each in functions]
            with formatter.section(job):
                formatter.write_dl([(name.ljust(11), self.commands[name].help) for name in names])


app = typer.Typer(
    cls=_ByJob,
    help="Train probability estimation trees, promote them in MLflow, and serve them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for functions in JOBS.values():
    for function in functions:
        app.command(cls=PanelledCommand)(command_of(function))


def _print_version(asked: bool) -> None:
    if asked:
        print(f"petserve {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    logger = logging.getLogger("registry")
    logger.handlers = [Remarks(say)]
    logger.propagate = False
    logger.setLevel(logging.INFO)
    if context.invoked_subcommand != "serve":
        # MLflow's own defaults wait four minutes for a closed port. The service is stricter still.
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "30")
        # A command may go through the decision log several times, but tells of damage once.
        damage = logging.getLogger("pet.decision_log")
        once = Remarks(cache(lambda message: say(f"Warning: {message}")))
        damage.addHandler(once)
        context.call_on_close(lambda: damage.removeHandler(once))


def _fail(message: object) -> NoReturn:
    say(f"Error: {without_passwords(message)}")
    sys.exit(1)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that clean-up runs
    try:
        app(prog_name="pet")
    except PetError as error:
        _fail(error)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else error)
    except MemoryError:
        _fail("out of memory")
