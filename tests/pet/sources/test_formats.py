"""Each format and layout gives the table that was saved in it."""

import bz2
import gzip
import lzma
import pickle
import zipfile
from datetime import UTC, datetime

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pet
from pet.errors import PetError
from pet.sources.batch import joined
from pet.sources.for_model import read_for_model
from pet.sources.read_options import ReadOptions
from pet.sources.sinks import output_file
from pet.sources.source import TableFile
from pet.sources.table_writers import WRITERS
from pet.training.reading import read_for_training
from pet.training.table import Roles
from tests.pet.sources.test_reading import read, rows_of

PLAIN, ROWS = b"x,y\n1,a\n2,b\n", [("1", "a"), ("2", "b")]


def frame_of(path):
    return joined(
        list(TableFile(path, ReadOptions(), sparse=True, target="y").batches(["y"], list))
    ).frame


@pytest.mark.parametrize("pack", [bz2.compress, lzma.compress, pa.Codec("zstd").compress])
def test_compressed_files(pack):
    packed = bytes(pack(PLAIN))
    assert rows_of(packed) == ROWS
    with pytest.raises(pet.PetError, match="cut short"):
        read(packed[:-5])


def test_a_zip_archive_holds_one_table(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", PLAIN)
    assert frame_of(path).rows() == ROWS


@pytest.mark.parametrize("content", ["x  y\n 1\ta\n2 b \n", "x^y\n1^a\n2^b\n"])
def test_rare_separators(content):
    assert rows_of(content, expected="y") == ROWS


def test_backslash_escapes():
    content = 'x,y\n"a \\"b\\", c",1\n"C:\\",2\n'
    assert rows_of(content) == [('a "b", c', "1"), ("C:\\", "2")]


def test_a_file_with_no_header():
    content = "20,own,bad\n" + "31,own,bad\n42,rent,good\n" * 3
    with pytest.raises(pet.PetError, match="--columns"):
        read(content, ["bad"])
    assert rows_of(content, columns=tuple("abc"))[0] == ("20", "own", "bad")


def test_c45_names(tmp_path):
    (tmp_path / "a.names").write_text("| note\na, b.\nid: ignore.\nx: continuous. | cm\n")
    (tmp_path / "a.test").write_text("|top\n7, 1, a.\n8, 2, b.\n")
    assert frame_of(tmp_path / "a.test").rows() == ROWS


def test_c45_classes_take_only_the_name_of_a_target(tmp_path):
    (tmp_path / "a.names").write_text("a, b.\nhome: own, rent.\n")
    (path := tmp_path / "a.data").write_text("own, a\nrent, b\n" * 5)
    (batch,) = TableFile(path, ReadOptions()).batches(["home", "job"], list)
    assert batch.frame.columns == ["home", "class"]
    assert read_for_training(path, Roles("y"), ReadOptions()).labels[:2].to_list() == ["a", "b"]
    with pytest.raises(PetError, match=r"'hom'.*'home'"):
        read_for_training(path, Roles("hom"), ReadOptions())


def test_shares_are_not_taken_for_percentages(tmp_path):
    (path := tmp_path / "a").write_text("x,y\n" + "0.5%,a\n12%,a\n30%,b\n" * 5)
    schema = read_for_training(path, Roles("y"), ReadOptions()).for_training().schema

    def numbers(cells, write=pl.DataFrame.write_csv):
        write(pl.DataFrame({"x": cells, "y": "a"}), path)
        table = read_for_model(path, schema, "ab", "y", ReadOptions(), {}, {})
        return table.column("x").to_list()

    assert numbers(["0.3%", "0"]) == [0.3, 0]
    assert numbers([0.3, 12.0]) == [0.3, 12]
    for write in (pl.DataFrame.write_csv, pl.DataFrame.write_parquet, pl.DataFrame.write_excel):
        with pytest.raises(PetError, match=r"0\.3 could be 0\.3% or 30%"):
            numbers([0.3, 0.12], write)
    again = read_for_training(path, Roles("y", kinds=schema.kinds, like=schema), ReadOptions())
    assert again.written.features[0].conventions.unit is None


def test_arff():
    head = "%\n@RELATION r\n@attribute 'a b' real\n@attribute y {no,'y, s'}\n"
    content = head + "@attribute d date dd/MM/yyyy\n@data\n?,'y, s',01/02/2024\n{0 3}\n"
    assert rows_of(content) == [("", "y, s", "2024-02-01T00:00:00"), ("3", "no", "")]


@pytest.mark.parametrize("package", ["stata", "spss"])
def test_value_labels_dates_and_gaps(tmp_path, package):
    day, path, labels = datetime(2024, 1, 2), tmp_path / "a", {"y": {1: "no", 2: "yes"}}
    table = pd.DataFrame({"x": [1.5, None], "y": [1, 2], "d": [day, day]})
    if package == "stata":
        table.to_stata(path, write_index=False, value_labels=labels)
    else:
        pytest.importorskip("pyreadstat").write_sav(table, path, variable_value_labels=labels)
    assert frame_of(path).rows() == [(1.5, "no", day), (None, "yes", day)]


def test_a_json_array_with_a_nested_column():
    frame = read('[\n{"x": 1, "n": [1]},\n{"x": 2, "n": []}]', sparse=True)[0].frame
    assert (frame["x"].to_list(), frame["n"].dtype) == ([1, 2], pl.List)


def test_an_unread_format_is_named():
    with pytest.raises(pet.PetError, match="pickle"):
        read(pickle.dumps([1]))


def test_a_name_like_a_pattern_is_refused():
    with pytest.raises(pet.PetError, match="rename"):
        read("^price$,y\n1,a\n")


def test_partitions_are_columns(tmp_path):
    table = pl.DataFrame({"x": [1, 2], "year": [2023, 2024], "y": ["a/b", None]})
    pq.write_to_dataset(table.to_arrow(), tmp_path, ["year", "y"])
    assert frame_of(tmp_path).rows() == table.rows()


def test_layout_doubts_come_together():
    with pytest.raises(pet.PetError, match=r"(?s)--skip-first 1.*--skip-last 2"):
        read("n,x,y\n,kg,cm\na,1,2\nb,3,4\nc,1,1\nTotal,5,7\nMade up for this\n")
    assert len(rows_of("n,x\nNorthwind,5\nTotal Care,80\n")) == 2


def test_an_offset_as_a_zone(tmp_path):
    moment = datetime(2024, 1, 2, tzinfo=UTC)
    pq.write_table(
        pa.table({"t": pa.array([moment], pa.timestamp("us", "+05:30"))}), tmp_path / "a"
    )
    assert frame_of(tmp_path / "a").rows() == [(moment,)]


def test_a_gzipped_workbook(tmp_path):
    with output_file(path := tmp_path / "a.xlsx.gz") as file, WRITERS["excel"](file) as write:
        write(pl.DataFrame({"x": [1], "y": ["a"]}))
    assert rows_of(gzip.decompress(path.read_bytes())) == [(1, "a")]
