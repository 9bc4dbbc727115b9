"""A file reads the same whether its tidy blocks go to Arrow's reader or line by line."""

import io
import random

import numpy as np
import pyarrow as pa
import pytest

from pet.errors import PetError
from pet.scoring.batches import Part
from pet.sources import grid, text
from pet.sources.read_options import ReadOptions
from pet.sources.source import TableFile
from pet.sources.text import tidy_block

PLAIN = ["1", "2.5", "-30", "red", "dark blue", "é", "", "NA", "x "]
QUOTED = ['"a"', '"a,b;c"', '""', '"say ""so"""', '" padded "', '""""']
ODD = [
    *(" 1", "  ", "\t", "\x1c", "\u00a0", "\ufeffa", "\0", "\f", "\u2028", "#", "a\\", "C:\\x"),
    *('5"', '"a"b', ' "a"', '"a" ', '"two\nlines"', '"a\r\n\r\nb"', '"a\\"b"', '"open', "a\rb"),
]
OPTIONS = [
    *({}, {}, {}, {"skip_first": 130}, {"skip_last": 2}, {"skip_last": 45}, {"header_line": 60}),
    *({"multiline": "yes"}, {"columns": ("x", "y", "z")}),
]


def drawn_file(draw):
    mark, end = draw.choice(",,;\t|"), draw.choice(["\n", "\n", "\r\n", "\r"])
    header = draw.choice([["a", "b", "c"]] * 4 + [["a", "b"], ["a", "b", ""]])
    cells = PLAIN + draw.choice([[], QUOTED, [" 7", "  red"]])
    rows, rate = [header], draw.choice([0, 0.005, 0.03])
    for number in range(draw.randrange(200, 400)):
        row = [str(number), *draw.choices(cells, k=len(header) - 1)]
        if draw.random() < rate:
            odd = row.copy()
            odd[draw.randrange(len(row))] = draw.choice(ODD)
            blank = [draw.choice(["", " ", "\x1f", "\u2003", '""'])] * len(row)
            row = draw.choice([odd, odd, odd, blank, [], header, row[1:], [*row, ""], [*row, "1"]])
        rows.append(row)
    rows += draw.choice([[], [], [["Total", *[""] * (len(header) - 1)]], [["Made by the bank"]]])
    whole = end.join(map(mark.join, rows)) + draw.choice(["", end])
    return whole.encode(draw.choice(["utf-8", "utf-8-sig", "utf-16"]))


def outcome(content, options, kept):
    table, found = TableFile(io.BytesIO(content), ReadOptions(**options)), []
    try:
        for batch in table.batches(["a", "b"], lambda names: names[kept]):
            faults = [str(batch.located(fault)) for fault in batch.faults]
            frame = batch.frame
            found.append((batch.start, batch.lines.tolist(), frame.schema, frame.rows(), faults))
    except PetError as error:
        return str(error)
    return found, table.remarks


@pytest.mark.parametrize("seed", range(4))
def test_blocks_change_no_cell_line_fault_or_remark(seed, monkeypatch):
    draw, taken = random.Random(seed), []

    def counted(*given):
        taken.append(block := tidy_block(*given))
        return block

    monkeypatch.setattr(grid, "BATCH_CELLS", 700)
    monkeypatch.setattr(grid, "RECENT_ROWS", 20)
    for _ in range(60):
        kept = draw.choice([slice(None), slice(1, None), slice(0)])
        case = drawn_file(draw), draw.choice(OPTIONS), kept
        monkeypatch.setattr(text, "BLOCK_CHARACTERS", (2**20, 2**20))
        monkeypatch.setattr(text, "tidy_block", lambda *_: None)
        expected = outcome(*case)
        monkeypatch.setattr(text, "BLOCK_CHARACTERS", (20, draw.choice([60, 250, 1000])))
        monkeypatch.setattr(text, "PIECE_COLUMN", draw.choice([15, 1000]))
        monkeypatch.setattr(text, "tidy_block", counted)
        assert outcome(*case) == expected, case
    assert 2 * sum(map(bool, taken)) > len(taken)


@pytest.mark.parametrize("cell", ODD + QUOTED)
@pytest.mark.parametrize("shape", ["{0},1\n", "1,{0}\n", "{0},{0}", '"q",{0}\r\n2,3\r\n'])
def test_an_odd_cell_is_read_alike_or_left_to_the_lines(cell, shape):
    lines = shape.format(cell)
    if block := tidy_block(lines, ",", 2, 1):
        assert list(block) == next(text.split_lines(iter([lines]), ",", ReadOptions()))


def test_the_rows_that_a_ranking_keeps_let_go_of_their_block():
    before = pa.total_allocated_bytes()
    cells = tidy_block("a text too long to be inlined,1\n" * 10_000, ",", 2, 1).cells
    kept = Part(cells, np.arange(10_000), cells["0"]).take(np.arange(500)).copied()
    del cells
    assert pa.total_allocated_bytes() - before < 100_000
    assert kept.frame.row(0) == (kept.ids[0], "1") == ("a text too long to be inlined", "1")
