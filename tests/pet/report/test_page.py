"""The report, in headless Chromium."""

import json
import os
import re
import shutil
import subprocess
from dataclasses import replace

import polars as pl
import pytest
from bs4 import BeautifulSoup

import pet
from pet.evaluation.assessment import assess
from pet.evaluation.provenance import MeasuredOn
from pet.model.constraints import Constraints
from pet.report.page import render
from tests.support.tables import loans, mixed

# Chromium cannot be asked about a page that forbids scripts, so a frame around it is.
FRAME = """<iframe src="report.html" width="1300" height="900" onload="
  const page = this.contentDocument;
  document.body.textContent = JSON.stringify({
    drawn: [...page.querySelectorAll('svg')]
      .filter(svg => svg.querySelector('g:last-of-type').getBBox().width > 0)
      .map(svg => svg.ariaLabel),
    fetched: this.contentWindow.performance.getEntriesByType('resource').length,
    active: page.querySelectorAll('script, [onerror], marquee').length,
    overflows: page.documentElement.scrollWidth > 1300,
    text: page.body.innerText,
  })"></iframe>"""
CHARTS = {"Reliability", "ROC curve", "Feature importance"}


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
        assert set(found["drawn"]) >= CHARTS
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
    costs = {markup: dict.fromkeys(model.classes, 1)}
    found = pet.evaluate(model, frame[1000:], labels[1000:], by="c" + markup, costs=costs)
    page = found.report(markup)
    (tmp_path / "report.html").write_text(page, encoding="utf-8")
    assert markup in opened()


def text_of(page, selector="main"):
    return " ".join(BeautifulSoup(page, "html.parser").select_one(selector).text.split())


def test_the_page_says_what_it_rests_on(fitted):
    fresh = loans(400, 5)
    model = replace(fitted.model_, constraints=Constraints("bad", decreasing=("income",)))
    basis = MeasuredOn(
        400, "old.csv", "time", training_file="old.csv", training_rows=2000, time="when",
        period=("2024-05-01", "2024-06-30"), training_period=("2024-01-01", "2024-06-30"),
    )  # fmt: skip
    page = render("loans", model, assess(model, "holdout", fresh, fresh["outcome"]), basis)
    for said in (
        "Trained on 2,000 rows of old.csv",
        "chosen as the latest",
        "when runs from 2024-01-01 to 2024-06-30; in the measured rows, from 2024-05-01 to",
        "'bad' never rises with income",
    ):
        assert said in text_of(page, "#basis")


def test_segments_and_money(fitted, no_charts):
    fresh = loans(400, 5).drop_nulls("income")
    costs = {"lend": {"bad": {"column": "income", "times": 0.5}, "good": -9000}}
    costs["decline"] = {"bad": 0, "good": 0}
    found = pet.evaluate(fitted, fresh, fresh["outcome"], by="region", costs=costs)
    assert str(found.money) in text_of(page := found.report(), "#money")
    assert "0.5 \N{MULTIPLICATION SIGN} income" in text_of(page, "#money")
    for segment in found.segments:
        assert f"{segment.observed:.1%}" in text_of(page, ".segments")


@pytest.mark.parametrize("rows", ["none", "one", "one class", "blank", "unseen"])
def test_rows_that_show_little_still_give_a_page(fitted, rows):
    fresh = loans(200, 5)
    chosen = {
        "one": fresh[:1],
        "one class": fresh.filter(outcome="good"),
        "blank": fresh.with_columns(pl.when(False).then(pl.exclude("outcome")).name.keep()),
        "unseen": fresh.with_columns(region=pl.lit("moon")),
    }.get(rows)
    found = None if chosen is None else assess(fitted.model_, "test", chosen, chosen["outcome"])
    assert not re.search(r"\b(nan|inf)\b", render("loans", fitted.model_, found))
