from datetime import UTC, datetime

import pytest

from pet.decision_log.periods import parse_period, parse_time
from pet.errors import PetError

NOW = datetime(2026, 3, 15, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("2026-01-31", "2026-01-31T00:00Z"),
        ("2026-01", "2026-01-01T00:00Z"),
        ("2026-01-31T09:30+01:00", "2026-01-31T08:30Z"),
        ("2026-01-31 09:30", "2026-01-31T09:30Z"),
        ("7d", "2026-03-08T12:00Z"),
        ("2 weeks", "2026-03-01T12:00Z"),
        ("1.5H", "2026-03-15T10:30Z"),
        ("30min", "2026-03-15T11:30Z"),
    ],
)
def test_times_and_spans(text, moment):
    assert parse_time(text, NOW) == datetime.fromisoformat(moment)


@pytest.mark.parametrize("text", ["", "3m", "7", "01/02/2026", "2026-02-30", "9999999999d", "NA"])
def test_an_unclear_time_is_refused(text):
    with pytest.raises(PetError, match="is not a time"):
        parse_time(text)


def test_an_empty_period_is_refused():
    assert parse_period(None, None) == (None, None)
    with pytest.raises(PetError, match="empty"):
        parse_period("2026-01-31", "2026-01-31")
