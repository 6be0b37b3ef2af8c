"""Finding out what kind of files some patterns name, and reading them with no cluster."""

import importlib.util
import numbers
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from gradwell import _arguments, _core
from gradwell._arguments import Path
from gradwell._columns import ColumnChoice, type_of
from gradwell._errors import Error, InvalidArgument
from gradwell._records import RecordFiles
from gradwell._rows import CountedRows, Rows

if TYPE_CHECKING:
    from gradwell._parquet import ParquetFiles, Stamp


@dataclass(frozen=True)
class FileOptions:
    columns: ColumnChoice
    format: str | None
    separator: str | None
    header: bool | None
    encoding: str | None
    decimal: str | None
    quote: str | None

    def __post_init__(self) -> None:
        for name in ("format", "separator", "encoding", "decimal", "quote"):
            if (value := getattr(self, name)) is not None:
                _arguments.text(name, value)
        if self.header is not None:
            _arguments.flag("header", self.header)

    def settings(self) -> list[str]:
        kind = None if self.format == "parquet" else self.format
        header = None if self.header is None else bool(self.header)
        return _arguments.settings(
            format=kind,
            separator=self.separator,
            header=header,
            encoding=self.encoding,
            decimal=self.decimal,
            quote=self.quote,
        )

    def check_columns(self) -> None:
        """Before there are files. A stream would take a wrong type for a fault of every file."""
        if isinstance(self.columns, str | bytes) or not isinstance(self.columns, Iterable | None):
            _arguments.refuse("columns", "a list of names, or a dict of their types", self.columns)
        for key, given in self.columns.items() if isinstance(self.columns, Mapping) else ():
            type_of(key, given)

    def row_groups(self, patterns: Sequence[bytes]) -> list[tuple[bytes, int]] | None:
        """As the ranges of a dataset, or None if the files are not Parquet."""
        if self.format not in (None, "parquet"):
            return None
        paths = _paths_of(patterns)
        if self.format is None and not _is_parquet(paths[0]):
            return None
        _require_pyarrow()
        from gradwell._parquet import find_row_groups

        return [group.as_range() for group in find_row_groups(paths)]

    def parquet_files(
        self,
        ranges: Sequence[tuple[bytes, int]],
        stripes: int = 1,
        stamps: Iterable[tuple[bytes, "Stamp"]] = (),
    ) -> "ParquetFiles":
        _require_pyarrow()
        from gradwell._parquet import ParquetFiles, RowGroup

        groups = [RowGroup.from_range(*each) for each in ranges]
        return ParquetFiles(groups, self.columns, stripes, dict(stamps))


def _paths_of(patterns: Sequence[bytes]) -> list[bytes]:
    return [path for path, _ in _core.find_data_files(patterns)]


def _is_parquet(path: bytes) -> bool:
    """Not if it cannot be opened, which its reader then explains."""
    try:
        return _core.open_input(path).read(0, 5) == b"PAR1\x15"
    except InvalidArgument:
        return False


def _require_pyarrow() -> None:
    if importlib.util.find_spec("pyarrow") is None:
        raise Error("reading Parquet needs pyarrow: pip install 'gradwell[parquet]'")


def no_rows(patterns: list[bytes]) -> InvalidArgument:
    return InvalidArgument(f"{', '.join(map(os.fsdecode, patterns))} has no rows")


def read(
    source: Path | Iterable[Path],
    batch_size: int = 512,
    *,
    columns: ColumnChoice = None,
    format: str | None = None,
    separator: str | None = None,
    header: bool | None = None,
    encoding: str | None = None,
    decimal: Literal[".", ","] | None = None,
    quote: Literal["double", "backslash", "none"] | None = None,
) -> Iterator[Rows]:
    """Reads the files that some directories or shell patterns name, in order, with no cluster.

    `columns` chooses some by name, or is a dict that gives their types too. The last six say how
    to read the files where detection is not enough.
    """
    patterns = _arguments.paths("source", source)
    batch_size = _arguments.whole("batch_size", batch_size, least=1)
    options = FileOptions(columns, format, separator, header, encoding, decimal, quote)
    return scanner(patterns, batch_size, options)()


def scanner(
    source: list[bytes] | int, batch_size: int, options: FileOptions
) -> Callable[[], Iterator[Rows]]:
    """Each call of it goes through all rows in order, of some patterns' files or of a number."""
    files: ParquetFiles | RecordFiles | CountedRows
    if isinstance(source, int):
        files = CountedRows(source)
    elif ranges := options.row_groups(source):
        files = options.parquet_files(ranges)
    elif ranges is None and (found := _core.sniff(_paths_of(source), options.settings())):
        files = RecordFiles(found, range(len(found)), options.columns)
    else:
        raise no_rows(source)
    return lambda: (Rows(files, selection) for selection in files.scan(batch_size))


def rows_or_patterns(
    source: Path | Iterable[Path] | int, options: FileOptions
) -> list[bytes] | int:
    if not isinstance(source, numbers.Integral):
        return _arguments.paths("source", source)
    if any(value is not None for value in vars(options).values()):
        raise InvalidArgument("the source is a number of rows, so it has no columns or format")
    return _arguments.whole("the number of rows", source, least=1)


def describe(source: list[bytes] | int) -> str:
    """The same for all trainers that would read the same rows."""
    if isinstance(source, int):
        return str(source)
    return repr(_core.find_data_files(source))
