"""Some rows of data, and what every kind of source does to give them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from gradwell._arrays import Array
from gradwell._columns import Columns
from gradwell._errors import InvalidArgument


@dataclass(frozen=True)
class Selection:
    """Which rows, in a form that is cheap to send to a worker process."""

    indices: Array
    pass_index: int = 0
    # For Parquet, the row group that `indices` count within.
    group: int = 0
    # For other files, each row's text and where it is from.
    records: list[bytes] = field(default_factory=list)
    files: list[int] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    seed: int = 0
    part: int = 0


class Source:
    """Makes rows of selections. As it is, it serves a dataset that is only a number of rows."""

    def indices(self, selection: Selection) -> Array:
        return selection.indices

    def records(self, selection: Selection) -> list[bytes]:
        raise InvalidArgument("the dataset has no files, and so no records: use batch.indices")

    def columns(self, selection: Selection) -> Columns:
        raise InvalidArgument("the dataset has no files, and so no columns: use batch.indices")


class Parts(Source):
    """A dataset's new files, and before them any earlier ones whose batches were given up."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources = sources

    def indices(self, selection: Selection) -> Array:
        return self._sources[selection.part].indices(selection)

    def records(self, selection: Selection) -> list[bytes]:
        return self._sources[selection.part].records(selection)

    def columns(self, selection: Selection) -> Columns:
        return self._sources[selection.part].columns(selection)


class Rows:
    """A batch's data, which is what `gradwell.read` yields and a loader's `transform` takes."""

    def __init__(self, source: Source, selection: Selection) -> None:
        self._source = source
        self._selection = selection

    @property
    def pass_index(self) -> int:
        return self._selection.pass_index

    @property
    def seed(self) -> int:
        """For dropout and the like. A dataset's batch has its own, the same whoever reads it."""
        return self._selection.seed

    @property
    def indices(self) -> Array:
        """The rows' numbers from 0, across the files that were added together, as int64."""
        return self._source.indices(self._selection).copy()

    @property
    def records(self) -> list[bytes]:
        """Each row as it is in its file, without the line ending."""
        return self._source.records(self._selection)

    @cached_property
    def columns(self) -> Columns:
        """Each by its name or, where none has that name, its number from 1."""
        return self._source.columns(self._selection)

    def __len__(self) -> int:
        return len(self._selection.indices)

    def __repr__(self) -> str:
        return f"<gradwell.{type(self).__name__} of {len(self)} in pass {self.pass_index}>"
