"""Each model's requests, each version's scores and actions, and the alert rules."""

import re
import shutil
import subprocess
from collections import Counter

import pytest
import yaml

import registry
from registry.refs import Canary, Ref
from service import metrics
from tests.support.paths import ROOT
from tests.support.service import chances, problem
from tests.support.stores import champion, force, truncate
from tests.support.tables import COSTS, ROW, loans

RULES = ROOT / "deploy/prometheus"


def decide(service, rows, **options):
    reply = service.post("/v1/models/loans/decide", json={"rows": rows, **options})
    return [result["action"] for result in reply.raise_for_status().json()["results"]]


def actions_in(found):
    return {key[1:3]: n for key, n in found.items() if key[0] == "pet_actions_total"}


def test_scores_and_actions_are_those_of_the_replies(limited):
    service, rows = limited(), loans(300, 3).drop("outcome").to_dicts()
    batches = [rows[:1], rows[1:2], rows[2:30], rows]
    scores = [p for batch in batches for p in chances(service.score(rows=batch))] * 2
    chosen = Counter(a for batch in batches for a in decide(service, batch, costs=COSTS))
    ranking = {"rows": rows, "class": "bad", "top": 3}
    service.post("/v1/models/loans/rank", json=ranking).raise_for_status()
    service.score("loans@v2")
    found = service.metrics()
    for edge in metrics.SCORE_BUCKETS:
        below = sum(score <= edge for score in scores)
        assert found["pet_score_bucket", "bad", str(edge), "loans", "1"] == below
    assert found["pet_score_count", "bad", "loans", "1"] == len(scores)
    assert found["pet_score_sum", "bad", "loans", "1"] == pytest.approx(sum(scores))
    assert actions_in(found) == {(action, "request"): n for action, n in chosen.items()}
    assert found["pet_version_rows_total", "loans", "1"] == len(scores) + len(rows)
    assert found["pet_rows_total", "loans"] == len(scores) + len(rows) + 1


def test_callers_can_neither_add_series_without_end_nor_crowd_out_the_policy(
    home, no_charts, serve, monkeypatch
):
    monkeypatch.setattr(metrics, "MAX_VERSIONS", 1)
    registry.log_model(champion(), "loans")
    force("loans", registry.set_policy("loans@v1", COSTS))
    service = serve().step()
    for name in ["x" * 61, 'a "quoted" one', *(f"action {number}" for number in range(30))]:
        decide(service, [ROW], costs={name: {"bad": 0, "good": 0}, "z": {"bad": 1, "good": 1}})
    [stored] = decide(service, [ROW])
    service.score("loans@v1")
    found = service.metrics()
    counts = actions_in(found)
    assert len(counts) == metrics.MAX_ACTIONS + 2 and counts["other", "request"] == 12
    assert counts[stored, "stored"] == counts['a "quoted" one', "request"] == 1
    assert found["pet_version_rows_total", "other", "other"] == 1


def by_model(found):
    return {key[1:]: n for key, n in found.items() if key[0] == "pet_model_requests_total"}


def test_requests_count_for_models_that_exist_and_for_no_others(home, no_charts, serve):
    for name in "loans", "broken":
        registry.log_model(champion(), name)
        force(name, 1)
    truncate("broken", 1)
    service = serve().step()
    service.score().raise_for_status()
    problem(service.score(rows=[ROW | {"age": "old"}]), 422)
    problem(service.score("broken"), 503)
    problem(service.score("absent"), 404)
    service.metrics()
    service.cache.registry_is_down = True
    problem(service.score("absent"), 503)
    problem(service.score("loans@challenger"), 503)
    found = service.metrics()
    statuses = [("loans", "200"), ("loans", "422"), ("loans", "503"), ("broken", "503")]
    assert by_model(found) == dict.fromkeys(statuses, 1)
    assert found["pet_model_request_seconds_count", "loans"] == 3
    assert not any("absent" in key for key in found)


def test_models_past_the_limit_count_as_other(limited, monkeypatch):
    monkeypatch.setattr(metrics, "MAX_MODELS", 1)
    service = limited()
    for name in "loans", "wide":
        service.get(f"/v1/models/{name}")
    assert by_model(service.metrics()) == {("loans", "200"): 1, ("other", "200"): 1}


def test_every_metric_in_a_rule_exists(limited):
    service = limited()
    service.score(rows=[ROW | {"region": "new", "income": None, "amount": 1e12}])
    service.cache.metrics.count("lost_records", "loans", n=2)
    service.cache.entries[Ref("loans")].canary = Canary(2, 0.1, 1)
    service.watcher.supervise()
    [group] = yaml.safe_load((RULES / "alerts.yaml").read_text())["groups"]
    named = {name for rule in group["rules"] for name in re.findall(r"pet_\w+", rule["expr"])}
    assert set() < named <= {key[0] for key in service.metrics()}
    tests = yaml.safe_load((RULES / "alerts_test.yaml").read_text())["tests"]
    assert {test["name"].split()[0] for test in tests} == {rule["alert"] for rule in group["rules"]}


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs Prometheus's promtool")
@pytest.mark.parametrize("step", ["check rules alerts.yaml", "test rules alerts_test.yaml"])
def test_the_rules_pass_promtool(step):
    done = subprocess.run(["promtool", *step.split()], cwd=RULES, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
