"""One table as this trainer's modules share it: its rows on the way in, their gradients out."""

import contextlib
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch

from gradwell import _core
from gradwell._arrays import Array
from gradwell._connection import Connection
from gradwell._model import SavedTable
from gradwell._parameters import Operand, Table, update
from gradwell.torch._staging import download

# Lists of ids, each with the id that stands for padding in it.
IdLists: TypeAlias = list[tuple[Array, int | None]]


class TableLink:
    def __init__(self, source: Table | SavedTable) -> None:
        self.source = source
        # A tensor for each lookup that has a gradient. This list is a parameter group's, which is
        # how GradScaler finds them.
        self.touched: list[torch.Tensor] = []
        self._touched_by: dict[_core.Lookup, torch.Tensor] = {}
        self._gradients_lock = threading.RLock()
        self._shard_count = source._handle.count_shards() if isinstance(source, Table) else 1
        self.dim = source.dim
        self._held: list[_core.Lookup] = []
        self._pooled: dict[object, Any] = {}  # By the held lookup of its first table.
        self._held_at = 0  # The connection's count of waits.

    def __deepcopy__(self, memo: object) -> "TableLink":
        """A copy of a model reads the same table."""
        return self

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        """A model that was pickled has none."""
        return type(None), ()

    @property
    def table(self) -> Table:
        assert isinstance(self.source, Table)
        return self.source

    def new_lookup(self, lists: IdLists) -> _core.Lookup:
        """Its rows are still to be filled."""
        return _core.Lookup(lists, self.dim, self._shard_count)

    def pull_into(self, lookup: _core.Lookup) -> Operand:
        return self.table, lookup, lookup.rows()[:-1]

    def hold(self, lookup: _core.Lookup, pooled: object) -> None:
        """Keeps its rows for the lookups of this step, and what was pooled from them, or None."""
        self._held.append(lookup)
        self._pooled[lookup] = pooled
        self._held_at = self.table._connection.waits

    def take_pooled(self, lookup: object) -> Any:
        """It is given only once, since the caller may change it."""
        return self._pooled.pop(lookup, None)

    def forget_rows(self) -> None:
        self._held = []
        self._pooled = {}

    def look_up_locally(self, lists: IdLists) -> _core.Lookup | None:
        """None if the rows must be pulled."""
        if isinstance(self.source, SavedTable):
            lookup = self.new_lookup(lists)
            self.source.pull(lookup.ids(), out=lookup.rows()[:-1])
            return lookup
        if not self._held or self._held_at != self.source._connection.waits:
            return None
        for lookup in self._held:
            if lookup.matches(lists):
                return lookup
        lookup = self.new_lookup(lists)
        return lookup if lookup.copy_rows_from(self._held) else None

    def add_gradient(self, lookup: _core.Lookup, gradient: torch.Tensor) -> None:
        """Takes over one that has a row for each of the lookup's distinct ids."""
        with self._gradients_lock:
            holder = self._touched_by.get(lookup)
            if holder is None:
                holder = self._touched_by[lookup] = gradient.detach()
                self.touched.append(holder)
            earlier = holder.grad
            holder.grad = gradient if earlier is None else earlier + gradient.to(holder.device)

    def _gradients(self) -> list[tuple[_core.Lookup, torch.Tensor]]:
        pairs = self._touched_by.items()
        return [(lookup, grad) for lookup, holder in pairs if (grad := holder.grad) is not None]

    def clear_gradients(self) -> None:
        with self._gradients_lock:
            self.touched.clear()
            self._touched_by.clear()

    def merge_gradients(self) -> None:
        """Sums those of each id, as a norm needs."""
        pieces = self._gradients()
        if len(pieces) < 2:
            return
        merged = self.new_lookup([(lookup.ids(), None) for lookup, _ in pieces])
        device = pieces[0][1].device
        rows = torch.cat([grad.to(device) for _, grad in pieces])
        places = torch.from_numpy(merged.places()).to(device)
        self.clear_gradients()
        self.add_gradient(merged, rows.new_zeros(len(merged), self.dim).index_add_(0, places, rows))


def look_up(requests: Sequence[tuple[TableLink, IdLists]]) -> list[_core.Lookup]:
    """What was not prefetched takes one round trip, for all tables together."""
    lookups = []
    pulls: dict[Connection, list[Operand]] = {}
    for link, lists in requests:
        if (lookup := link.look_up_locally(lists)) is None:
            lookup = link.new_lookup(lists)
            pulls.setdefault(link.table._connection, []).append(link.pull_into(lookup))
        lookups.append(lookup)
    for connection, outputs in pulls.items():
        update(connection, outputs=outputs)
    return lookups


@contextlib.contextmanager
def holding_gradients(links: Mapping[str, TableLink]) -> Iterator[None]:
    """Another thread's backward waits meanwhile, so that its gradients go into the next step."""
    with contextlib.ExitStack() as held:
        for name in sorted(links):  # Optimizers that share tables must lock them in one order.
            held.enter_context(links[name]._gradients_lock)
        yield


def gradients_to_push(links: Iterable[TableLink]) -> list[Operand]:
    """They stay as they are when the links' gradients are cleared."""
    tables = [(link.table, pieces) for link in links if (pieces := link._gradients())]
    arrays = iter(download([grad for _, pieces in tables for _, grad in pieces]))
    operands: list[Operand] = []
    for table, pieces in tables:
        rows: list[Array] = [next(arrays) for _ in pieces]
        if len(pieces) == 1:
            operands.append((table, pieces[0][0], rows[0]))
        else:  # The client sums the gradients of an id that several lookups had.
            ids = np.concatenate([lookup.ids() for lookup, _ in pieces])
            operands.append((table, ids, np.concatenate(rows)))
    return operands
