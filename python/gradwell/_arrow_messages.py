"""Messages that are Arrow IPC streams, each of any number of rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from gradwell._arrays import Array
from gradwell._arrow import convert
from gradwell._columns import Ragged
from gradwell._messages import Decoder, Field


def _convert(table: Any, field: Field) -> Array | Ragged:
    subject = f'column "{field.name}"'
    if table.schema.get_field_index(field.name) < 0:
        raise ValueError(f"it has no {subject}, or several")
    array = table.column(field.name).combine_chunks()
    if pa.types.is_fixed_size_list(array.type):
        array = array.cast(pa.list_(array.type.value_type))
    if pa.types.is_null(array.type) and field.is_list:
        array = array.cast(pa.list_(pa.int64()))
    column = convert(array, False, field.dtype, subject)
    values = column.values if isinstance(column, Ragged) else column
    if isinstance(column, Ragged) != field.is_list or isinstance(values, Ragged):
        raise ValueError(f"{subject} has the type {array.type}")
    result: Array | Ragged = column
    return result


class Arrow(Decoder):
    def parse(self, value: bytes) -> list[Array | Ragged]:
        try:
            source = pa.BufferReader(value)
            table = pa.ipc.open_stream(source).read_all()
            if source.tell() != len(value):
                raise ValueError("more follows the end of its Arrow stream")
            table.validate(full=True)
            if table.num_rows == 0:
                raise ValueError("it has no rows")
            return [_convert(table, field) for field in self.fields]
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"it cannot be read as an Arrow stream: {error}") from None

    def column(self, parsed: Sequence[Any], number: int) -> Array | Ragged:
        field, pieces = self.fields[number], [columns[number] for columns in parsed]
        none = np.empty(0, field.dtype)
        if not field.is_list:
            return np.concatenate([none, *pieces])
        lengths = np.concatenate([np.empty(0, np.int64), *(piece.lengths for piece in pieces)])
        items = np.concatenate([none, *(piece.values for piece in pieces)])
        return Ragged(items, np.cumsum(lengths) - lengths)
