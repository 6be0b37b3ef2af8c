"""Some rows of data, and what every kind of source does to give them."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from gradwell import _arguments
from gradwell._arrays import Array
from gradwell._columns import Columns
from gradwell._errors import InvalidArgument
from gradwell._hash import hash


@dataclass(frozen=True)
class Selection:
    """Which rows, in a form that is cheap to send to a worker process."""

    indices: Array
    pass_index: int = 0
    # For Parquet, the row group that `indices` count within.
    group: int = 0
    # For other files, each row's text and where it is from. A log's partitions stand for files.
    records: list[bytes] = field(default_factory=list)
    files: list[int] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    seed: int = 0
    part: int = 0  # The serial of a dataset's extension.
    segment: bytes = b""  # The manifest of a stream's segment.

    def cut(self, start: int, end: int, label: str) -> "Selection":
        """Some of the rows, with a seed that follows from this one and the label."""
        own = slice(start, end)
        return replace(
            self,
            indices=self.indices[own],
            records=self.records[own],
            files=self.files[own],
            lines=self.lines[own],
            seed=int(hash(self.seed, salt=label)) % 2**32,
        )


class Source:
    """Makes rows of selections. As it is, it serves a dataset that is only a number of rows."""

    def indices(self, selection: Selection) -> Array:
        return selection.indices

    def records(self, selection: Selection) -> list[bytes]:
        raise InvalidArgument("the dataset has no files, and so no records: use batch.indices")

    def columns(self, selection: Selection) -> Columns:
        raise InvalidArgument("the dataset has no files, and so no columns: use batch.indices")

    def partitions(self, selection: Selection) -> Array:
        raise InvalidArgument("only the messages of a log have partitions")


class CountedRows(Source):
    def __init__(self, count: int) -> None:
        self._count = count

    def scan(self, batch_size: int) -> Iterator[Selection]:
        for first in range(0, self._count, batch_size):
            yield Selection(np.arange(first, min(first + batch_size, self._count)))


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
        """The rows' numbers from 0, across the files that were added together, as int64.

        For a log, they are the messages' offsets.
        """
        return self._source.indices(self._selection).copy()

    @property
    def partitions(self) -> Array:
        """Of each of a log's messages, as int64."""
        return self._source.partitions(self._selection)

    @property
    def records(self) -> list[bytes]:
        """Each row as it is in its file, without the line ending, or each message's value."""
        return self._source.records(self._selection)

    @cached_property
    def columns(self) -> Columns:
        """Each by its name or, where none has that name, its number from 1."""
        return self._source.columns(self._selection)

    def split(self, size: int) -> list["Rows"]:
        """Cuts it into pieces of at most `size` rows, each with a seed of its own.

        >>> for piece in batch.split(512):
        ...     (loss(model, piece) * len(piece) / len(batch)).backward()
        >>> optimizer.step(batch=batch)

        That accumulates gradients, and still applies the batch exactly once.
        """
        size = _arguments.whole("the size of a piece", size, least=1)
        count = self._count_pieces(size)
        starts = [min(i * size, max(len(self) - count + i, 0)) for i in range(count)]
        return [
            Rows(self._source, self._selection.cut(start, end, f"piece {i}"))
            for i, (start, end) in enumerate(itertools.pairwise([*starts, len(self)]))
        ]

    def _count_pieces(self, size: int) -> int:
        return -(-len(self) // size)

    def __len__(self) -> int:
        return len(self._selection.indices)

    def __repr__(self) -> str:
        return f"<gradwell.{type(self).__name__} of {len(self)} in pass {self.pass_index}>"
