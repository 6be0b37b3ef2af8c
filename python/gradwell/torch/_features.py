"""What a module asks to have looked up, and the way of its gradients back to the tables."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
import torch

from gradwell import _core
from gradwell._arrays import Array
from gradwell.torch._table import IdLists, TableLink

Mode: TypeAlias = Literal["sum", "mean", "max"]

_FLOATS_IN_CACHE_LINE = 16


@dataclass(slots=True)
class Feature:
    """One module's input, after its checks."""

    link: TableLink
    trains: bool
    padding: int | None
    ids: Array
    device: torch.device
    # With no mode, each id gives a row of the output. Otherwise each bag does, and bag i has the
    # ids from bounds[i] up to bounds[i + 1].
    mode: Mode | None = None
    bounds: Array | None = None
    weights: torch.Tensor | None = None

    def count_rows(self) -> int:
        return self.ids.size if self.bounds is None else len(self.bounds) - 1


@dataclass(slots=True)
class TableUse:
    """The features of one output that share a lookup."""

    link: TableLink
    trains: bool
    lists: IdLists


class Output:
    """Features whose results lie side by side in one tensor."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self.features = features
        self.tables: list[TableUse] = []
        self.table_indices: list[int] = []  # Of each feature.
        known: dict[tuple[TableLink, bool], int] = {}
        for feature in features:
            index = known.setdefault((feature.link, feature.trains), len(known))
            if index == len(self.tables):
                self.tables.append(TableUse(feature.link, feature.trains, []))
            self.tables[index].lists.append((feature.ids, feature.padding))
            self.table_indices.append(index)

    def trains(self) -> bool:
        return torch.is_grad_enabled() and any(table.trains for table in self.tables)


class FlatRows:
    """Places the distinct rows of an output's tables in one flat tensor, so that autograd has one
    leaf for all of them. Each table's rows are followed by one for padding."""

    def __init__(self, tables: list[TableUse], lookups: list[_core.Lookup]) -> None:
        self.size = 0
        self.starts = []
        self._trained = []
        for table, lookup in zip(tables, lookups, strict=True):
            self.starts.append(self.size)
            if table.trains:
                self._trained.append((table.link, lookup, self.size))
            self.size += (len(lookup) + 1) * table.link.dim
            self.size += -self.size % _FLOATS_IN_CACHE_LINE

    def track(self, flat: torch.Tensor) -> torch.Tensor:
        """Has the tensor's gradient go to the tables."""
        flat.requires_grad_().register_post_accumulate_grad_hook(self._hand_gradients_over)
        return flat

    def _hand_gradients_over(self, flat: torch.Tensor) -> None:
        gradient, flat.grad = flat.grad, None
        if gradient is None:
            return
        gradient = gradient.detach()
        offset = gradient.storage_offset()
        for link, lookup, start in self._trained:
            own = gradient.as_strided((len(lookup), link.dim), (link.dim, 1), offset + start)
            link.add_gradient(lookup, own)


@functools.lru_cache(maxsize=16)
def even_bounds(count: int, size: int) -> Array:
    """Of `count` bags that have `size` ids each. Do not change the result."""
    return np.asarray(np.arange(count + 1, dtype=np.int64) * size)
