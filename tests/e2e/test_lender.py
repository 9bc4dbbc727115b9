"""A short run of the simulated lender, through the loop of docs/outcomes.md."""

import json
import subprocess
import sys

import pytest

from tests.support.paths import ROOT


@pytest.mark.thorough
def test_the_loop_is_quiet_in_a_calm_world_and_wins_back_a_shift():
    command = [sys.executable, "-m", "benchmarks.lender", "--seeds", "1", "--months", "13"]
    printed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    calm, shifting = map(json.loads, printed.splitlines())
    assert calm["with a finding"] == 0
    assert calm["dearest end against never retraining"] < 0.02
    assert shifting["with a finding"] > 0
    assert shifting["won back at the end"] > 0.3
    assert calm["promotions worse than the margin"] == 0
    assert shifting["promotions worse than the margin"] == 0
