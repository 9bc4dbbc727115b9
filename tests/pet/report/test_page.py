"""The report, in headless Chromium."""

import json
import os
import shutil
import subprocess

import polars as pl
import pytest
from bs4 import BeautifulSoup

import pet
from pet.evaluation.assessment import assess
from pet.report.page import render
from tests.support.tables import loans, mixed

# Chromium cannot be asked about a page that forbids scripts, so a frame around it is.
FRAME = """<iframe src="report.html" width="1300" height="900" onload="
  const page = this.contentDocument;
  document.body.textContent = JSON.stringify({
    drawn: [...page.images].filter(image => image.naturalWidth > 0).map(image => image.alt),
    fetched: this.contentWindow.performance.getEntriesByType('resource').length,
    active: page.querySelectorAll('script, [onerror], marquee').length,
    overflows: page.documentElement.scrollWidth > 1300,
    text: page.body.innerText,
  })"></iframe>"""
CHARTS = ["Reliability", "ROC curve", "Gains", "Lift", "Cost against the cost ratio"]


@pytest.fixture
def opened(tmp_path):
    if not shutil.which("chromium"):
        assert not os.environ.get("CI"), "CI must install Chromium"
        pytest.skip("Chromium is not installed")

    def opened():
        (frame := tmp_path / "frame.html").write_text(FRAME)
        flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
        flags += " disable-component-update disable-sync allow-file-access-from-files dump-dom"
        flags += " no-sandbox" * (os.getuid() == 0)
        command = ["chromium", *(f"--{flag}" for flag in flags.split())]
        command += [f"--user-data-dir={tmp_path / 'profile'}", frame.as_uri()]
        dom = subprocess.run(command, capture_output=True, timeout=120, check=True).stdout
        found = json.loads(BeautifulSoup(dom, "html.parser").body.text)
        assert found["drawn"] == [*CHARTS, "Feature importance"]
        assert (found["fetched"], found["active"], found["overflows"]) == (0, 0, False)
        return found["text"]

    return opened


def test_evaluate_writes_a_report(opened, run, in_store):
    loans(800, 5).write_csv("fresh.csv")
    reply = run("evaluate", "loans", "fresh.csv", "--report", "report.html", "--json").json
    assert f"{reply['metrics']['test_auc']:.4f}" in opened()


def test_26_classes_and_markup_in_names(opened, tmp_path):
    markup = "<marquee><img src=x onerror=alert(1)>$\\bad{$"
    frame, labels = mixed(0, 1500, 26)
    frame = frame.with_columns(pl.col("c") + markup).rename(lambda name: name + markup)
    labels = pl.Series([f"{label}{markup}" for label in labels])
    model = pet.learner("c4.4").fit(frame[:1000], labels[:1000]).model_
    page = render(markup, model, assess(model, "test", frame[1000:], labels[1000:]))
    (tmp_path / "report.html").write_text(page, encoding="utf-8")
    assert markup in opened()
