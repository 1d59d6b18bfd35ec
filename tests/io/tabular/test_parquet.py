import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest

import tapereader as tr
from tapereader.io.tabular.chunks import read_whole
from tapereader.io.tabular.columns import Column

LAYOUT = {"id": Column("id")}
TABLE = pa.table({"id": ["a", "b"] * 2000})


def test_empty_row_groups_and_delta_encoded_text_are_read(tmp_path):
    options = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}
    with pyarrow.parquet.ParquetWriter(tmp_path / "ids.parquet", TABLE.schema, **options) as file:
        for part in (TABLE, TABLE[:0], TABLE, TABLE[:0]):
            file.write(part)
    assert read_whole(tmp_path / "ids.parquet", LAYOUT)["id"].to_list() == ["a", "b"] * 4000


@pytest.mark.parametrize("write", [pyarrow.parquet.write_table, pyarrow.feather.write_feather])
def test_two_columns_of_one_name_are_refused(tmp_path, write):
    write(TABLE.append_column("x", TABLE["id"]).append_column("x", TABLE["id"]), tmp_path / "ids")
    with pytest.raises(tr.InputError, match="ids has two columns named x"):
        read_whole(tmp_path / "ids", LAYOUT)
