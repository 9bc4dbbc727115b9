"""Dates whose time zone takes them past the calendar's ends."""

from datetime import datetime, timedelta

import polars as pl
import pytest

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
        assert "far outside the training range, 2020-01-01 to" in first["warnings"][0]


@pytest.mark.parametrize("n_rows", [1, 50])
@pytest.mark.parametrize("day", [2_932_897, -719_163, 2**31 - 1])
def test_a_date_beyond_the_calendar_is_refused(day, n_rows):
    days = pl.DataFrame({"opened": [datetime(2020, 1, 1) + timedelta(n) for n in range(80)]})
    model = pet.learner("c4.4").fit(days, ["bad"] * 40 + ["good"] * 40).model_
    beyond = pl.Series([day] * n_rows, dtype=pl.Int32).cast(pl.Date)
    with pytest.raises(pet.PetError, match="'opened': the date is outside the years"):
        model.score(pl.DataFrame({"opened": beyond}))
    with pytest.raises(pet.PetError, match="'key': the date is outside the years"):
        model.score(days.head(n_rows).with_columns(key=beyond), id="key")
