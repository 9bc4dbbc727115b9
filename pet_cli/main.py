"""The commands by name, and how a failure is reported."""

import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Annotated, NoReturn

import typer

from pet import PetError, __version__
from pet_cli.commands import (
    canary,
    compare,
    demo,
    evaluate,
    log,
    monitor,
    policy,
    promote,
    recalibrate,
    score,
    serve,
    show,
    train,
)
from pet_cli.console import say, say_remarks_of

app = typer.Typer(
    help="Train probability estimation trees, promote them in MLflow, and serve them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    train.train,
    policy.policy,
    recalibrate.recalibrate,
    promote.promote,
    canary.canary,
    promote.rollback,
    promote.history,
    show.models,
    show.show,
    evaluate.evaluate,
    serve.serve,
    score.score,
    score.rank,
    score.decide,
    log.log,
    log.audit,
    log.forget,
    monitor.monitor,
    compare.compare,
    train.tests,
):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"petserve {__version__}")
        raise typer.Exit


class _SaidOnce(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.say = cache(say)

    def emit(self, record: logging.LogRecord) -> None:
        self.say(f"Warning: {record.getMessage()}")


@contextmanager
def _damage_said_once() -> Iterator[None]:
    """A command may go through the decision log several times."""
    logger = logging.getLogger("pet.decision_log")
    logger.addHandler(handler := _SaidOnce())
    try:
        yield
    finally:
        logger.removeHandler(handler)


@app.callback()
def _root(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    say_remarks_of(logging.getLogger("registry"))
    # MLflow's own defaults wait four minutes for a closed port. The service is stricter still.
    if context.invoked_subcommand != "serve":
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "30")
        context.with_resource(_damage_said_once())


def _fail(message: object) -> NoReturn:
    say(f"Error: {message}")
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
