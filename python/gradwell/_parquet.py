"""Parquet files, read a row group at a time through pyarrow."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gradwell._arrays import Array
from gradwell._columns import TEXT, ColumnChoice, Columns, Ragged, Schema, cast
from gradwell._errors import InvalidArgument
from gradwell._rows import Selection, Source


@dataclass(frozen=True)
class RowGroup:
    path: str
    file_size: int
    index: int
    rows: int

    def as_range(self) -> tuple[bytes, int]:
        """A dataset, and its checkpoints, keep this name. So its form never changes."""
        return os.fsencode(
            f"row group {self.index} of {self.path} ({self.file_size} bytes)"
        ), self.rows

    @staticmethod
    def from_range(name: bytes, rows: int) -> "RowGroup":
        match = re.fullmatch(r"row group (\d+) of (.*) \((\d+) bytes\)", os.fsdecode(name), re.S)
        if match is None:
            raise InvalidArgument(f"the dataset's range {name!r} is not a Parquet row group")
        return RowGroup(match[2], int(match[3]), int(match[1]), rows)


@contextlib.contextmanager
def _opened(path: str) -> Iterator[tuple[Any, int]]:
    """The file and its size. What goes wrong in the block is blamed on it."""
    try:
        with open(path, "rb") as file:
            yield (
                pq.ParquetFile(file, page_checksum_verification=True),
                os.fstat(file.fileno()).st_size,
            )
    except (OSError, pa.ArrowException) as error:
        raise InvalidArgument(f"cannot read {path} as Parquet: {error}") from None


def find_row_groups(paths: Sequence[bytes]) -> list[RowGroup]:
    groups = []
    for path in map(os.fsdecode, paths):
        with _opened(path) as (file, size):
            counts = [file.metadata.row_group(i).num_rows for i in range(file.num_row_groups)]
        groups += [RowGroup(path, size, i, rows) for i, rows in enumerate(counts) if rows > 0]
    return groups


class _GroupReader:
    """Keeps each column that it has read of one row group."""

    def __init__(self, group: RowGroup) -> None:
        self._group = group
        self._columns: dict[str, Any] = {}

    def column(self, name: str) -> Any:
        if name not in self._columns:
            self._columns[name] = self._read(name)
        return self._columns[name]

    def _read(self, name: str) -> Any:
        group = self._group
        with _opened(group.path) as (file, size):
            if (
                size != group.file_size
                or group.index >= file.num_row_groups
                or file.metadata.row_group(group.index).num_rows != group.rows
            ):
                raise InvalidArgument(
                    f"{group.path} has changed since the dataset was made (put it back, or use a "
                    "new name for the dataset)"
                )
            if file.schema_arrow.names.count(name) != 1:
                raise InvalidArgument(f'{group.path} must have one column "{name}"')
            table = file.read_row_group(group.index, columns=[name], use_threads=False)
            column = table.column(name).combine_chunks()
            # pyarrow cannot take rows from this type.
            return column.cast(pa.large_string()) if str(column.type) == "string_view" else column


class ParquetFiles(Source):
    def __init__(self, groups: Sequence[RowGroup], choice: ColumnChoice, stripes: int) -> None:
        self._groups = groups
        self._first_rows = [0, *itertools.accumulate(group.rows for group in groups)]
        with _opened(groups[0].path) as (file, _):
            self._schema = Schema(file.schema_arrow.names, choice, groups[0].path)
        # A round's batches come from as many places. Those read ahead may be from the group after.
        self._reader_of = lru_cache(maxsize=stripes + 1)(_GroupReader)

    def scan(self, batch_size: int) -> Iterator[Selection]:
        """All rows in order. The last batch of each row group may be short."""
        for number, group in enumerate(self._groups):
            for first in range(0, group.rows, batch_size):
                yield Selection(np.arange(first, min(first + batch_size, group.rows)), group=number)

    def indices(self, selection: Selection) -> Array:
        return selection.indices + self._first_rows[selection.group]

    def records(self, selection: Selection) -> list[bytes]:
        raise InvalidArgument("Parquet has no records: use batch.columns")

    def columns(self, selection: Selection) -> Columns:
        group = self._groups[selection.group]

        def read(name: str) -> Any:
            whole = self._reader_of(group).column(name)
            subject = f'column "{name}" of {group.path}'
            try:
                part = whole.take(selection.indices)
                return _convert(part, whole.null_count > 0, self._schema.chosen[name], subject)
            except pa.ArrowException as error:
                raise InvalidArgument(f"cannot read {subject}: {error}") from None

        return Columns(self._schema, read)


def _convert(array: Any, has_nulls: bool, asked: np.dtype[Any] | None, subject: str) -> Any:
    kind, types = array.type, pa.types
    if types.is_dictionary(kind):
        return _convert(array.dictionary_decode(), has_nulls, asked, subject)
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        flat = array.flatten()
        values = _convert(flat, flat.null_count > 0, asked, subject)
        if types.is_fixed_size_list(kind) and not has_nulls and not isinstance(values, Ragged):
            return values.reshape(len(array), kind.list_size, *values.shape[1:])
        lengths = array.value_lengths().fill_null(0).to_numpy().astype(np.int64)
        return Ragged(values, np.cumsum(lengths) - lengths)
    is_float = asked is not None and asked.kind == "f"
    if asked is TEXT:
        array, asked = array.cast(pa.large_string()), None
    elif types.is_decimal(kind) and not is_float and (kind.scale == 0 or asked is not None):
        whole = pa.uint64() if asked == np.uint64 else pa.int64()
        return _convert(array.cast(whole), has_nulls, asked, subject)
    elif types.is_decimal(kind) or is_float:
        array = array.cast(pa.float64(), safe=False)
    elif types.is_integer(kind) or types.is_boolean(kind):
        if array.null_count > 0 and asked is not None:
            raise InvalidArgument(f"{subject} has nulls, which {asked} cannot hold")
        if has_nulls and asked is None:
            array = _as_floats(array, subject)
    return cast(array.to_numpy(zero_copy_only=False, writable=True), asked, subject)


def _as_floats(array: Any, subject: str) -> Any:
    try:
        return array.cast(pa.float64())
    except pa.ArrowInvalid:
        raise InvalidArgument(
            f"{subject} has nulls, and integers that a float would round (give it the type str)"
        ) from None
