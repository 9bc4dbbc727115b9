"""Writing and reading a decision log of the model `m`."""

import shutil

from pet.decision_log.blocks import Recorder
from pet.decision_log.reading import read_log
from pet.scoring.options import parse_options
from pet.scoring.query import Query


def answered(fitted, rows, **options):
    query = Query(fitted.model_, parse_options("score", options))
    recorder, read = Recorder(query), query.read(rows)
    return recorder, [recorder.block(read, query.answer_read(read))]


def keys(folder, **more):
    return sorted(key for frame in read_log(folder, "m", **more) for key in frame["id"])


def left_by_a_dead_writer(log, name="dead"):
    return shutil.copytree(log.folder, log.folder.with_name(name))
