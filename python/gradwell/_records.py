"""Files in the formats that the extension module reads: all but Parquet."""

import os
from collections.abc import Iterator, Sequence
from functools import cache, cached_property

import numpy as np

from gradwell import _core
from gradwell._arrays import Array
from gradwell._columns import TEXT, ColumnChoice, Columns, DoubtfulText, Ragged, Schema, cast
from gradwell._errors import InvalidArgument
from gradwell._rows import Selection, Source

# Every trainer detects a column's type from the same rows, so that they all agree.
_SAMPLE_ROWS = 10_000
_SAMPLE_BYTES = 8 << 20

_FIXED_COLUMNS = {
    "libsvm": ["label", "ids", "values"],
    "libffm": ["label", "ids", "values"],
    "idx": ["label", "image"],
    "lines": ["line"],
    "recordio": [],
}
_CELL_TYPES = {
    "i": _core.CellType.INT64,
    "u": _core.CellType.UINT64,
    "f": _core.CellType.FLOAT64,
    "O": _core.CellType.TEXT,
}


class RecordFiles(Source):
    def __init__(self, files: _core.Files, used: Sequence[int], choice: ColumnChoice) -> None:
        """`used` has the numbers of the files that may have rows, and at least one."""
        self._files, self._used = files, used
        self._format = files.format(used[0])
        self._path = os.fsdecode(files.path(used[0]))
        for file in used:
            if files.format(file) != self._format:
                other = f"{os.fsdecode(files.path(file))} is {files.format(file)}"
                raise InvalidArgument(f"{self._path} is {self._format}, but {other}")
        names = _FIXED_COLUMNS.get(self._format, files.columns(used[0]))
        if files.has_weights(used[0]):
            names = [*names, "weight"]
        self._schema = Schema(names, choice, self._path)
        self._detected: dict[str, _core.CellType] = {}
        self._mixed: set[str] = set()

    def scan(self, batch_size: int) -> Iterator[Selection]:
        """All rows in order. Only the last batch is short."""
        first = 0
        records: list[bytes] = []
        files: list[int] = []
        lines: list[int] = []
        for file in self._used:
            reader = _core.FileReader(self._files, file)
            while (more := reader.read(batch_size - len(records)))[0]:
                records, lines = records + more[0], lines + more[1]
                files = files + [file] * len(more[0])
                if len(records) == batch_size:
                    yield Selection(np.arange(batch_size) + first, 0, 0, records, files, lines)
                    first, records, files, lines = first + batch_size, [], [], []
        if records:
            yield Selection(np.arange(len(records)) + first, 0, 0, records, files, lines)

    def records(self, selection: Selection) -> list[bytes]:
        return list(selection.records)

    def columns(self, selection: Selection) -> Columns:
        @cache
        def cells() -> _core.Cells:
            return _core.Cells(self._files, selection.files, selection.lines, selection.records)

        def read(name: str) -> Array | Ragged:
            if self._format == "lines":
                return np.array([record.decode() for record in selection.records], TEXT)
            if self._format == "idx":
                return self._cast(_image_column(selection.records, name), name)
            if self._format == "csv" or name in ("label", "weight"):
                return self._parse(cells(), name)
            ids, values, offsets = cells().features()
            return Ragged(self._cast(ids if name == "ids" else values, name), offsets)

        read_ids = (lambda name: cells().ids(name)) if self._format == "csv" else None
        return Columns(self._schema, read, read_ids)

    def _cast(self, values: Array, name: str) -> Array:
        return cast(values, self._schema.chosen[name], f'column "{name}" of {self._path}')

    def _parse(self, cells: _core.Cells, name: str) -> Array:
        asked = self._schema.chosen[name]
        if asked is None and name not in self._detected:
            sample = cells if self._sample is None else self._sample
            self._detected[name] = sample.detect(name)
            if sample.may_hold_numbers(name):
                self._mixed.add(name)
        kind = self._detected[name] if asked is None else _CELL_TYPES[asked.kind]
        if kind == _core.CellType.TEXT:
            texts = np.array(cells.texts(name), TEXT)
            is_doubtful = name in self._mixed and cells.has_other_spellings(name)
            return texts.view(DoubtfulText) if is_doubtful else texts
        return self._cast(cells.numbers(name, kind, asked is not None), name)

    @cached_property
    def _sample(self) -> _core.Cells | None:
        """None if a file has gone since its batch was read, as those of a stream may."""
        try:
            return self._read_sample()
        except InvalidArgument:
            paths = (self._files.path(file) for file in self._used)
            if all(b"://" in path or os.path.exists(path) for path in paths):
                raise
            return None

    def _read_sample(self) -> _core.Cells:
        """A malformed row is left out, to fail only the batch that has it."""
        cells = _core.Cells(self._files, [], [], [])
        rows = size = 0
        for part in self.scan(100):
            cells.add_well_formed(part.files, part.lines, part.records)
            rows, size = rows + len(part.records), size + sum(map(len, part.records))
            if rows >= _SAMPLE_ROWS or size >= _SAMPLE_BYTES:
                break
        return cells


def _image_column(records: list[bytes], name: str) -> Array:
    if name == "label":
        return np.array([record[0] for record in records], np.int64)
    if len(set(map(len, records))) > 1:
        raise InvalidArgument("the files have images of different sizes")
    pixels = bytearray().join(memoryview(record)[1:] for record in records)
    return np.frombuffer(pixels, np.uint8).reshape(len(records), -1 if records else 0)
