import pytest

from pet.decision_log.blocks import Origin
from pet.decision_log.format import new_name
from pet.decision_log.writing import DecisionLog
from tests.support.logs import answered
from tests.support.tables import ROW


@pytest.fixture
def log(tmp_path):
    log = DecisionLog(tmp_path / "log")
    yield log
    log.close()


@pytest.fixture
def write(log, fitted):
    def write(*keys, days_ago=0, **cells):
        rows = [ROW | cells | {"key": key} for key in keys]
        recorder, blocks = answered(fitted, rows, id="key")
        name, now = new_name()
        log.write("m", 1, recorder, Origin(name, now - days_ago * 86_400 * 10**6), blocks)

    return write
