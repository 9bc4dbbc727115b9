import math
import time

import registry
from registry.decision_log import traffic_of


def test_the_history_tells_which_versions_had_traffic(home, no_charts, fitted):
    for _ in range(3):
        registry.log_model(fitted, "loans")
    assert traffic_of("loans") == []
    registry.promote("loans", 1, force=True, reason="first")
    registry.canary("loans", 2, share=0.1)
    registry.promote("loans", 3, force=True, reason="next")
    terms = traffic_of("loans")
    assert {term.version for term in terms if term.is_champion} == {1, 3}
    ends = {term.version: term.end for term in terms}
    assert ends[1] == ends[2] <= 1000 * (time.time() + 1)
    assert ends[3] == math.inf
