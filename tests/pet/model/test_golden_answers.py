"""Stored models give rows with unknown values the answers that the first release of format 2 gave.

Each number is the mean probability of the second class over 20 rows: with each feature blank in
turn, then with each category unseen in turn, and then with every feature blank.
"""

import json
from dataclasses import replace

import pytest

import pet
from tests.support.paths import ROOT

GOLDEN = {
    ("format-1/auto", False): "0.4045709 0.416848 0.3824942 0.3525805 0.3465485 0.3371948 "
    "0.3426728 0.677258",
    ("format-1/c4.4-b", False): "0.3452212 0.3521063 0.3842128 0.351958 0.3831693 0.3842128 "
    "0.351958 0.3352536",
    ("format-2/auto", True): "0.4198772 0.4054567 0.4033035 0.4257813 0.389335 0.3755775 "
    "0.4283247 0.3827095 0.3324214 0.4018271 0.4283247 0.3246667",
    # Only a model without constraints uses lifts.
    ("format-2/auto", False): "0.4198772 0.4054766 0.4034229 0.423054 0.389335 0.375428 "
    "0.4283275 0.3830063 0.3312001 0.4016255 0.4283275 0.3246667",
}


@pytest.mark.parametrize(("name", "is_constrained"), GOLDEN)
def test_unknown_values_get_the_answers_they_always_got(name, is_constrained):
    model = pet.load(ROOT / "tests/fixtures" / name)
    model = model if is_constrained else replace(model, constraints=None)
    rows = json.loads((ROOT / f"tests/fixtures/{name}.json").read_text())["rows"][:20]
    changes = [{name: None} for name in model.schema.names]
    changes += [{each.name: "unheard of"} for each in model.schema.features if each.categories]
    changes.append(dict.fromkeys(model.schema.names))
    means = [model.predict_proba([row | change for row in rows])[:, 1].mean() for change in changes]
    expected = list(map(float, GOLDEN[name, is_constrained].split()))
    assert means == pytest.approx(expected, abs=1e-6)
