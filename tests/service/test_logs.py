"""The lines of the log."""

import json
import subprocess
import sys

import pytest

from tests.support.paths import ROOT

SCRIPT = """
import logging, sys
from service.logs import configure_logging, log
configure_logging(sys.argv[1])
log("serving", model="Côte")
log("reload_failed", logging.ERROR, version=2)
logging.getLogger("library").info("chatter")
from opentelemetry.propagate import extract
parent = f"00-{'1' * 32}-{'1' * 16}-01"
extract({"traceparent": parent, "tracestate": "secret", "baggage": "secret"})
try:
    raise KeyError("a row's value")
except KeyError:
    logging.getLogger("library").warning("no %s", "db://me:secret@host", exc_info=True)
"""


@pytest.mark.parametrize(("level", "kept"), [("debug", slice(0, 3)), ("error", slice(1, 2))])
def test_lines_are_json_from_the_level_up_with_no_secrets(level, kept):
    done = subprocess.run([sys.executable, "-c", SCRIPT, level], capture_output=True, cwd=ROOT)
    lines = [json.loads(line) for line in done.stderr.splitlines()]
    assert all(line.pop("time").endswith("+00:00") for line in lines)
    trace = ["<string>:12 in <module>", "KeyError"]
    expected = [
        {"level": "info", "event": "serving", "model": "Côte"},
        {"level": "error", "event": "reload_failed", "version": 2},
        {"level": "warning", "event": "library", "message": "no db://host", "trace": trace},
    ]
    assert lines == expected[kept]
