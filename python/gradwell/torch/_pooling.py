"""Turns the ids of any number of features into tensors, and their gradients back into rows."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import torch
import torch.nn.functional as F

from gradwell import _core
from gradwell._arrays import Array
from gradwell.torch._staging import upload
from gradwell.torch._table import IdLists, TableLink, look_up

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
class _Table:
    """The features of one output that share a lookup."""

    link: TableLink
    trains: bool
    lists: IdLists
    id_count: int = 0
    lookup: Any = None
    start: int = 0  # Of its rows, in one flat tensor for all of the output's tables.


class Output:
    """Features whose results lie side by side in one tensor."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self.features = features
        tables: dict[tuple[TableLink, bool], _Table] = {}
        # For each feature: its table, and where its ids start among those of the table's lookup.
        self._places: list[tuple[_Table, int]] = []
        for feature in features:
            key = feature.link, feature.trains
            table = tables.get(key) or tables.setdefault(key, _Table(*key, []))
            self._places.append((table, table.id_count))
            table.lists.append((feature.ids, feature.padding))
            table.id_count += feature.ids.size
        self.tables = list(tables.values())
        self._size = 0

    def compute(self) -> torch.Tensor:
        """Each table must have its lookup."""
        for table in self.tables:
            table.start = self._size
            self._size += (len(table.lookup) + 1) * table.link.dim
            self._size += -self._size % _FLOATS_IN_CACHE_LINE
        trains = torch.is_grad_enabled() and any(table.trains for table in self.tables)
        if not all(map(_is_native, self.features)):
            return self._pool_with_torch(trains)
        self._bags = [
            _bags_of(feature, table.lookup, first)
            for feature, (table, first) in zip(self.features, self._places, strict=True)
        ]
        if not trains:
            return self.pool()
        # The rows stay in their lookups, and this only gives their gradients a place in the graph.
        rows = torch.empty((), dtype=torch.float32, device="cpu").expand(self._size)
        pooled: torch.Tensor = _pool_natively(self._track(rows), self)
        return pooled

    def pool(self) -> torch.Tensor:
        first = self.features[0]
        width = sum(table.link.dim for table, _ in self._places)
        shape = first.ids.shape if first.mode is None else (first.count_rows(),)
        pooled = torch.empty((*shape, width), dtype=torch.float32, device="cpu")
        matrix = pooled.numpy().reshape(-1, width)
        column = 0
        for bags, (table, _) in zip(self._bags, self._places, strict=True):
            bags.pool(matrix, column)
            column += table.link.dim
        return pooled

    def sum_gradients(self, gradient: torch.Tensor) -> torch.Tensor:
        sums = torch.empty(self._size, dtype=torch.float32, device="cpu")
        matrix = gradient.numpy(force=True).reshape(-1, gradient.shape[-1])
        if matrix.strides[1] != matrix.itemsize:
            matrix = np.ascontiguousarray(matrix)
        flat = sums.numpy()
        column = 0
        started = set()
        for bags, (table, _) in zip(self._bags, self._places, strict=True):
            if table.trains:
                bags.add_gradients(matrix, column, flat, table.start, table.start not in started)
                started.add(table.start)
            column += table.link.dim
        return sums

    def _track(self, rows: torch.Tensor) -> torch.Tensor:
        hook = functools.partial(_hand_gradients_over, self.tables)
        rows.requires_grad_().register_post_accumulate_grad_hook(hook)
        return rows

    def _pool_with_torch(self, trains: bool) -> torch.Tensor:
        """On the ids' device, to which only the distinct rows are copied."""
        device = self.features[0].device
        is_cuda = device.type == "cuda"
        staged = torch.empty(self._size, dtype=torch.float32, device="cpu", pin_memory=is_cuda)
        for table in self.tables:
            rows = table.lookup.rows().ravel()
            staged.numpy()[table.start : table.start + len(rows)] = rows
        flat = upload(staged, device)
        sizes = np.diff([*(table.start for table in self.tables), self._size]).tolist()
        pieces = (self._track(flat) if trains else flat).split(sizes)
        by_start = {}
        for table, piece in zip(self.tables, pieces, strict=True):
            shape = len(table.lookup) + 1, table.link.dim
            weight = piece[: shape[0] * shape[1]].view(shape)
            places = torch.from_numpy(table.lookup.places()).to(device)
            by_start[table.start] = weight if table.trains else weight.detach(), places
        results = []
        for feature, (table, first) in zip(self.features, self._places, strict=True):
            weight, places = by_start[table.start]
            results.append(_embed(feature, weight, places[first : first + feature.ids.size]))
        return results[0] if len(results) == 1 else torch.cat(results, dim=1)


class _NativePooling(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: torch.Tensor, output: Output) -> torch.Tensor:
        ctx.output = output
        return output.pool()

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        return ctx.output.sum_gradients(gradient), None


_pool_natively: Any = _NativePooling.apply


def compute(outputs: Sequence[Output]) -> list[torch.Tensor]:
    tables = [table for output in outputs for table in output.tables]
    lookups = look_up([(table.link, table.lists) for table in tables])
    for table, lookup in zip(tables, lookups, strict=True):
        table.lookup = lookup
    return [output.compute() for output in outputs]


def _hand_gradients_over(tables: list[_Table], rows: torch.Tensor) -> None:
    flat, rows.grad = rows.grad, None
    if flat is None:
        return
    flat = flat.detach()
    for table in tables:
        if table.trains:
            dim = table.link.dim
            start = flat.storage_offset() + table.start
            gradient = flat.as_strided((len(table.lookup), dim), (dim, 1), start)
            table.link.add_gradient(table.lookup, gradient)


def _is_native(feature: Feature) -> bool:
    weights = feature.weights
    trains_weights = weights is not None and weights.requires_grad and torch.is_grad_enabled()
    return feature.device.type == "cpu" and feature.mode != "max" and not trains_weights


def _bags_of(feature: Feature, lookup: _core.Lookup, first_id: int) -> _core.Bags:
    bounds = even_bounds(feature.ids.size, 1) if feature.bounds is None else feature.bounds
    weights = None if feature.weights is None else feature.weights.detach().cpu().numpy().ravel()
    return _core.Bags(lookup, first_id, bounds, weights, feature.mode == "mean")


@functools.lru_cache(maxsize=16)
def even_bounds(count: int, size: int) -> Array:
    """Of `count` bags that have `size` ids each. Do not change the result."""
    return np.asarray(np.arange(count + 1, dtype=np.int64) * size)


def _embed(feature: Feature, weight: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
    padding = None if feature.padding is None else len(weight) - 1
    if feature.mode is None or feature.bounds is None:
        return F.embedding(places.view(feature.ids.shape), weight, padding)
    if feature.ids.size == 0:
        return weight.new_zeros(feature.count_rows(), weight.shape[1]) + weight.sum() * 0
    weights = feature.weights
    return F.embedding_bag(
        places,
        weight,
        torch.tensor(feature.bounds[:-1], device=weight.device),
        mode=feature.mode,
        per_sample_weights=None if weights is None else weights.to(weight.device).flatten(),
        padding_idx=padding,
    )
