"""Opening a dataset of each kind of source."""

from collections.abc import Sequence

from gradwell import _core
from gradwell._connection import Connection
from gradwell._dataset import Dataset
from gradwell._errors import InvalidArgument
from gradwell._log import Log, LogCalls
from gradwell._messages import Messages, decoder_for
from gradwell._parts import Parts, Segments, source_of
from gradwell._rows import Source
from gradwell._sources import FileOptions


class _FileCalls:
    """What the extension module asks of Python about files. Text says why they are unfit."""

    def __init__(self, options: FileOptions) -> None:
        self._options = options

    def find_ranges(self, paths: Sequence[bytes]) -> list[tuple[bytes, int]] | str | None:
        try:
            return self._options.row_groups(paths)
        except InvalidArgument as error:
            return _words_of(error)

    def check(self, file: _core.Manifest) -> str | None:
        try:
            source_of(file, self._options)
        except InvalidArgument as error:
            return _words_of(error)
        return None


def _words_of(error: Exception) -> str:
    return str(error).encode(errors="replace").decode()


def open_counted(connection: Connection, name: str, rows: int, batching: list[str]) -> Dataset:
    return Dataset(
        connection, _core.open_counted(connection.handle, name, rows, batching), Source()
    )


def open_files(
    connection: Connection,
    name: str,
    patterns: list[bytes],
    batching: list[str],
    options: FileOptions,
) -> Dataset:
    options.check_columns()
    settings = batching + options.settings()
    handle = _core.open_files(connection.handle, name, _FileCalls(options), patterns, settings)
    source = Segments(options) if handle.is_stream else Parts(handle, options)
    return Dataset(connection, handle, source)


def open_log(
    connection: Connection, name: str, log: Log, batching: list[str], options: FileOptions
) -> Dataset:
    for option, value in vars(options).items():
        if value is not None and option not in ("columns", "format"):
            raise InvalidArgument(f"{option} is for files, and not for a log's messages")
    decoder = decoder_for(options.format, options.columns)
    calls = LogCalls(log, decoder)
    handle = _core.open_log(connection.handle, name, calls, batching)
    return Dataset(connection, handle, Messages(calls.name, decoder))
