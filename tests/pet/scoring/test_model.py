"""A model as a notebook shows it, and as `pet.load` gives it."""

import inspect

from bs4 import BeautifulSoup

import pet
from tests.support.paths import ROOT


def facts(model):
    page = BeautifulSoup(model._repr_html_(), "html.parser")
    assert {tag.name for tag in page.find_all()} == {"table", "tr", "th", "td"}
    return {row.th.text: row.td.text for row in page.find_all("tr")}


def test_a_model_shows_itself():
    shown = facts(pet.load(ROOT / "tests/fixtures/format-2/auto"))
    assert (shown["Method"], shown["Classes"]) == ("auto", "'bad', 'good'")
    assert "corrected by" in shown["Size"] and "'income'" in shown["Features"]
    assert "never falls with income" in shown["Constraints"]
    assert "The action" in shown["Policy"]


def test_users_text_stays_text():
    model = pet.learner("c4.4").fit({"<i>x": range(40)}, ["<b>"] * 20 + ["&lt;"] * 20).model_
    shown = facts(model.with_policy({"<script>": {"<b>": 0, "&lt;": 1}}))
    assert (shown["Classes"], shown["Features"]) == ("'&lt;', '<b>'", "'<i>x'")
    assert "'<script>'" in shown["Policy"] and shown["Constraints"] == "none"


def test_load_takes_only_a_path():
    assert list(inspect.signature(pet.load).parameters) == ["path"]
