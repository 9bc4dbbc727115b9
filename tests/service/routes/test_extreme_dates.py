"""Dates whose time zone takes them past the calendar's ends."""

from datetime import datetime, timedelta

import polars as pl

import pet
import registry


def test_dates_at_the_calendars_ends_get_reasons(new_home, monkeypatch, serve):
    monkeypatch.setenv("PET_HOME", str(new_home()))
    days = pl.DataFrame({"opened": [datetime(2020, 1, 1) + timedelta(n) for n in range(80)]})
    registry.log_model(pet.learner("c4.4").fit(days, ["bad"] * 40 + ["good"] * 40), "dated")
    service = serve().step()
    ends = {"0001-01-01T00:00:00+01:00": "2020-01-01", "9999-12-31T23:59:59-01:00": "2020-03-20"}
    for extreme, usual in ends.items():
        reply = service.score(
            "dated@v1", [{"opened": extreme}, {"opened": usual}], reasons={"class": "bad"}
        )
        assert reply.status_code == 200, reply.text
        first, second = reply.json()["results"]
        assert first["probabilities"] == second["probabilities"]
        assert first["reasons"].keys() == second["reasons"].keys()
