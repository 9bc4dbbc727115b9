"""Sizes under which a table of some thousands of rows is a large one."""

SIZES = {
    "pet.training.reading.LARGE_ROWS": 5000,
    "pet.training.reading.SAMPLE_ROWS": 2000,
    "pet.training.reading.RUN": 50,
    "pet.training.batches.LARGE_ROWS": 5000,
    "pet.training.batches.BLOCK_ROWS": 2500,
    "pet.learners.large.learner.SAMPLE_ROWS": 3000,
    "pet.learners.large.learner.PILOT_ROWS": 2500,
    "pet.learners.large.learner.RARE_ROWS": 1000,
    "pet.learners.large.stages.STAGE_BYTES": 300_000,
}


def make_small(monkeypatch):
    for name, size in SIZES.items():
        monkeypatch.setattr(name, size)
