"""Turns a log's messages into `batch.columns`."""

import abc
import importlib.util
import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradwell import _arguments
from gradwell._arrays import Array
from gradwell._columns import TEXT, Columns, Ragged, Schema, type_of
from gradwell._errors import Error, InvalidArgument, warn
from gradwell._rows import Selection, Source


@dataclass(frozen=True)
class Field:
    """Its type is stated, since no sample of a stream would speak for what is still to come."""

    name: str
    dtype: np.dtype[Any]
    is_list: bool


def _fields_of(columns: object) -> list[Field]:
    wanted = 'a dict of types, as in {"user": int, "tags": [str], "price": float}'
    if not isinstance(columns, Mapping) or not columns:
        _arguments.refuse("the columns of messages", wanted, columns)
    fields = []
    for name, given in columns.items():
        is_list = isinstance(given, list) and len(given) == 1
        dtype = type_of(name, given[0] if is_list else given)
        if dtype is None:
            _arguments.refuse("the columns of messages", wanted, columns)
        fields.append(Field(_arguments.text("a column's name", name), dtype, is_list))
    return fields


class Decoder(abc.ABC):
    def __init__(self, fields: Sequence[Field]) -> None:
        self.fields = fields

    @abc.abstractmethod
    def parse(self, value: bytes) -> Any:
        """Raises ValueError for a message that is to be set aside."""

    @abc.abstractmethod
    def column(self, parsed: Sequence[Any], number: int) -> Array | Ragged:
        """Of messages that were parsed."""


def decoder_for(format: str | None, columns: object) -> Decoder | None:
    if format is None and columns is None:
        return None
    if format == "json":
        return _Json(_fields_of(columns))
    if format != "arrow":
        _arguments.refuse("the format of messages that have columns", '"json" or "arrow"', format)
    if importlib.util.find_spec("pyarrow") is None:
        raise Error("decoding Arrow needs pyarrow: pip install 'gradwell[parquet]'")
    from gradwell._arrow_messages import Arrow

    return Arrow(_fields_of(columns))


def _exact_integer(value: Any) -> Any:
    """A float from 2**53 on may have been rounded."""
    is_whole = type(value) is float and value.is_integer() and abs(value) < 2**53
    return int(value) if is_whole else value


def _text(value: Any) -> str | None:
    if value is None or type(value) is str:
        if value and not value.isascii():
            value.encode()  # JSON can spell half of a character.
        return value
    if type(value := _exact_integer(value)) is not int:
        raise ValueError
    return str(value)


def _reader_of(dtype: np.dtype[Any]) -> Callable[[Any], Any]:
    """JSON often has a 64-bit id as a string of digits."""
    if dtype is TEXT:
        return _text
    if dtype.kind == "f":
        largest = float(np.finfo(dtype).max)

        def real(value: Any) -> float:
            number = math.nan if value is None else float(value)
            if abs(number) > largest:
                raise ValueError
            return number

        return real
    least, most = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)

    def integer(value: Any) -> int:
        is_digits = type(value) is str and value.isascii() and "_" not in value
        number = int(value) if is_digits or type(value) is bool else _exact_integer(value)
        if type(number) is not int or not least <= number <= most:
            raise ValueError
        return number

    return integer


_ABSENT = object()


def _nested(event: Any, name: str) -> Any:
    for key in name.split("."):
        event = event.get(key, _ABSENT) if isinstance(event, dict) else _ABSENT
    return event


class _Json(Decoder):
    """Each message is one object, and so one row."""

    _MESSAGES_BEFORE_WARNING = 1000

    def __init__(self, fields: Sequence[Field]) -> None:
        super().__init__(fields)
        self._readers = [(field, _reader_of(field.dtype)) for field in fields]
        self._misses = dict.fromkeys((field.name for field in fields), 0)
        self._parsed = 0

    def parse(self, value: bytes) -> list[Any]:
        try:
            event = json.loads(value)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"it is not JSON: {error}") from None
        if not isinstance(event, dict):
            raise ValueError("it is not a JSON object")
        row, absent = [], []
        for field, read in self._readers:
            cell = event[field.name] if field.name in event else _nested(event, field.name)
            if cell is _ABSENT:
                absent.append(field.name)
                cell = None
            try:
                row.append(self._list_of(cell, read) if field.is_list else read(cell))
            except (ValueError, TypeError, OverflowError):
                found = "missing" if cell is None else f"{cell!r:.60}"
                kind = "str" if field.dtype is TEXT else field.dtype
                wanted = f"a list of {kind}" if field.is_list else kind
                raise ValueError(f'"{field.name}" is {found}, and must be {wanted}') from None
        if len(absent) == len(row):
            raise ValueError("it has none of the columns")
        if self._parsed < self._MESSAGES_BEFORE_WARNING:
            self._count(absent)
        return row

    @staticmethod
    def _list_of(cell: Any, read: Callable[[Any], Any]) -> list[Any]:
        if not isinstance(cell, list | None):
            raise ValueError
        return [read(item) for item in cell or ()]

    def _count(self, absent: Sequence[str]) -> None:
        self._parsed += 1
        for name in absent:
            self._misses[name] += 1
            if self._misses[name] == self._MESSAGES_BEFORE_WARNING:
                warn(f'no message so far has the column "{name}" (is it misspelt?)')

    def column(self, parsed: Sequence[Any], number: int) -> Array | Ragged:
        field, cells = self.fields[number], [row[number] for row in parsed]
        if not field.is_list:
            return np.array(cells, field.dtype)
        lengths = np.array([len(cell) for cell in cells], np.int64)
        items = np.array([item for cell in cells for item in cell], field.dtype)
        return Ragged(items, np.cumsum(lengths) - lengths)


class Messages(Source):
    def __init__(self, log_name: str, decoder: Decoder | None) -> None:
        self._name = log_name
        self._decoder = decoder

    def records(self, selection: Selection) -> list[bytes]:
        return list(selection.records)

    def partitions(self, selection: Selection) -> Array:
        return np.array(selection.files, np.int64)

    def columns(self, selection: Selection) -> Columns:
        decoder = self._decoder
        if decoder is None:
            raise InvalidArgument(
                'messages have columns only with format="json" or "arrow" and columns={...}: give '
                "those, or use batch.records"
            )
        names = [field.name for field in decoder.fields]
        parsed = [decoder.parse(value) for value in selection.records]
        schema = Schema(names, None, self._name)
        return Columns(schema, lambda name: decoder.column(parsed, names.index(name)))
