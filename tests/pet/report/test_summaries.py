"""An evaluation and a review, as text and in a notebook."""

import pytest
from bs4 import BeautifulSoup

import pet
from pet.monitoring.review import Training, review
from pet.monitoring.sources import score
from tests.support.tables import COSTS, loans

MARKUP = "<b id=x>$1"


def evaluation(model, rows):
    return pet.evaluate(model, rows, rows["outcome"], by={MARKUP: [MARKUP] * len(rows)})


def reviewed(model, rows):
    return review(model, [score(model, rows)], Training())


@pytest.mark.parametrize("measure", [evaluation, reviewed])
def test_a_notebook_shows_the_words_of_the_text_and_no_markup_of_the_users(fitted, measure):
    costs = {MARKUP + action: own for action, own in COSTS.items()}
    found = measure(fitted.model_.with_policy(costs), loans(300, 5))
    page = BeautifulSoup(found._repr_html_(), "html.parser")
    assert page.get_text(" ").split() == str(found).split()
    assert MARKUP in page.table.parent.text
    assert not page.select("#x, style, script")
