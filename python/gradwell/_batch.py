"""A dataset's batch, which is the unit that is applied exactly once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gradwell import _arguments, _core
from gradwell._connection import Connection, Rounds
from gradwell._errors import InvalidArgument
from gradwell._group import ALONE, Group
from gradwell._rows import Rows, Selection, Source


@dataclass(frozen=True)
class Contents:
    """All that the ranks of a group need to know of a batch."""

    selection: Selection
    round: int | None
    number: int  # Among those that its client has asked for.

    @staticmethod
    def of(handle: _core.Batch, number: int) -> "Contents":
        where = handle.indices(), handle.pass_index, handle.range
        texts = handle.records(), handle.files(), handle.lines()
        selection = Selection(*where, *texts, handle.seed, handle.part, handle.segment())
        return Contents(selection, handle.round, number)


class Batch(Rows):
    """Rows that are to be pushed, or skipped. More than one trainer may read them, but only one
    push takes effect. In a process group, each rank's has that rank's slice of the rows."""

    data: Any = None
    """What a loader's `transform` made of it."""
    _rounds: Rounds | None = None  # Once the loop's body has it.

    def __init__(
        self,
        connection: Connection,
        group: Group,
        source: Source,
        contents: Contents,
        handle: _core.Batch | None,
    ) -> None:
        selection = contents.selection
        even, extra = divmod(len(selection.indices), group.size)
        if group.size > 1:
            start, end = (i * even + min(i, extra) for i in (group.rank, group.rank + 1))
            selection = selection.cut(start, end, f"rank {group.rank}")
        super().__init__(source, selection)
        self._connection = connection
        self._group = group
        self._round, self._number = contents.round, contents.number
        self._longest_slice = even + (extra > 0)
        self._handle = handle  # Only rank 0 has one.

    @property
    def round(self) -> int | None:
        """Counted from 0 through all passes. Under "async" there are none."""
        return self._round

    def skip(self) -> None:
        """Counts the batch as trained, with no update but what shards took of a failed push.

        If any rank of a process group skips it, the others' steps do too.
        """
        self._group.vote(self._number, steps=False)
        self._skip_together()

    def _skip_together(self) -> None:
        self._connection.settle(before_write=False)
        self._ask(_core.Batch.skip)
        self._connection.skips += 1
        if self._rounds is not None:
            self._connection.note_skip(self._rounds)

    def _is_void(self) -> bool:
        return self._ask(_core.Batch.is_void)

    def _is_open(self) -> bool:
        return self._ask(_core.Batch.is_open)

    def _is_oldest(self) -> bool:
        return self._ask(_core.Batch.is_oldest)

    def _ask(self, method: Callable[[Any], bool | None]) -> bool:
        return bool(self._group.decide("going on to the next batch", lambda: method(self._handle)))

    def _count_pieces(self, size: int) -> int:
        """The same for all ranks, since each backward is averaged over them."""
        return -(-self._longest_slice // size)


def checked_batch(batch: object, group: Group = ALONE) -> Batch:
    """One that a trainer made of that group can push."""
    if isinstance(batch, Rows) and not isinstance(batch, Batch):
        raise InvalidArgument(
            "only a dataset's whole batches can be pushed, and not their pieces or the rows of "
            "gradwell.read"
        )
    checked = _arguments.instance("batch", batch, Batch)
    if checked._group is not group:
        raise InvalidArgument(
            "a batch is pushed by the ranks that share it: give the same process_group= to "
            "gradwell.torch.DataLoader and gradwell.torch.Optimizer, and push it with step()"
        )
    return checked
