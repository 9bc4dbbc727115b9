"""The docs' commands and the demo's, run as printed."""

import json
import re
import subprocess
import sys

import polars as pl
import pytest

from service.settings import Settings
from tests.support.paths import ROOT
from tests.support.processes import PET, eventually, free_port, running


def blocks(language, *pages):
    text = "".join((ROOT / "docs" / page).read_text() for page in pages)
    return "".join(re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_tutorial_and_the_commands_that_use_its_files(home, tmp_path):
    script = blocks("sh", "tutorial.md", "reference/training.md").replace("8000", str(free_port()))
    with running(["bash", "-ec", script], 0, tmp_path) as shell:
        status = shell.process.wait(600)
    printed = shell.log.read_text()
    assert status == 0, printed
    assert "Left out 'loan_id'" in printed
    assert '"action":"decline"' in printed
    assert "version 1 is now the champion, in place of version 2" in printed
    assert (tmp_path / "decisions.csv").read_text().count("\n") == 11


def test_the_lending_page(home, tmp_path):
    with running(["bash", "-ec", blocks("sh", "lending.md")], 0, tmp_path) as shell:
        status = shell.process.wait(600)
    assert status == 0, shell.log.read_text()
    decisions = pl.read_csv(tmp_path / "decisions.csv")
    assert abs((decisions["action"] == "review").mean() - 0.1) < 0.01
    assert decisions["contribution_1"].min() > 0
    declined = decisions.filter(action="decline")
    assert set(declined["rule"]) == {"under age", "cut-off", None}
    assert set(declined.filter(rule="cut-off")["code_1"]) == {"R01", "R02"}
    assert set(decisions["grade"]) == set("ABCD")
    assert "rows taken by rule" in shell.log.read_text()
    assert "never rises with income" in (tmp_path / "committee.html").read_text()


def test_the_python_page(home, run):
    subprocess.run([sys.executable, "-c", blocks("python", "python.md")], check=True)
    assert run("show", "tumours@v1", "--json").json["metrics"]["test_auc"] > 0.95


@pytest.mark.thorough
def test_the_demos_requests_work_as_printed(home, tmp_path, run):
    port = free_port()
    with running([*PET, "demo", "--port", port], port, tmp_path) as demo:
        eventually(lambda: "/report" in demo.log.read_text(), 180)
        lines = re.findall(r"^curl .*", demo.log.read_text(), re.MULTILINE)
        replies = [json.loads(subprocess.check_output(["bash", "-c", line])) for line in lines]
    assert [reply["version"] for reply in replies] == [2] * 5
    assert replies[-1]["results"][0]["evidence"]["action_is_stable"]
    assert "loans version 2 is now the champion" in demo.log.read_text()
    assert run("models", "--json").json == {"models": []}  # the user's store is untouched


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/**/*.md")]:
        for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []


def test_every_setting_is_documented():
    page = (ROOT / "docs/reference/http.md").read_text()
    undocumented = {name for name in Settings.model_fields if f"PET_{name.upper()}" not in page}
    assert undocumented == {"no_auth"}  # documented as the option
