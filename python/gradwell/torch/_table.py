"""One table as this trainer's modules share it: its rows on the way in, their gradients out."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import torch

from gradwell._arrays import Array
from gradwell._model import SavedTable
from gradwell._parameters import Table
from gradwell.torch._staging import Staging, finish_copies, start_copy

Source: TypeAlias = Table | SavedTable


@dataclass(frozen=True)
class Lookup:
    """The distinct rows of some ids, as a small weight matrix for torch.nn.functional."""

    weight: torch.Tensor
    positions: torch.Tensor  # Each id's row in it.
    padding: int | None  # The position of a last row of zeros, if the padding id was there.


class TableLink:
    def __init__(self, source: Source, count_waits: Callable[[], int] = int) -> None:
        self.source = source
        # The weights of the lookups that have gradients. This list is a parameter group's, which
        # is how GradScaler finds them.
        self.touched: list[torch.Tensor] = []
        self._ids_of_touched: dict[int, Array] = {}
        self._count_waits = count_waits
        self._prefetched: tuple[Array, Array, int] | None = None
        self._rows_in = Staging(torch.float32)
        self._rows_in_lock = threading.Lock()
        self._gradients_out = Staging(torch.float32)

    def __deepcopy__(self, memo: object) -> "TableLink":
        """A copy of a model reads the same table."""
        return self

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        """A model that was pickled has none."""
        return type(None), ()

    def hold(self, ids: Array, rows: Array) -> None:
        """Keeps rows, by ascending distinct ids, for the lookups of this step."""
        self._prefetched = ids, rows, self._count_waits()

    def forget_rows(self) -> None:
        self._prefetched = None

    def look_up(
        self, ids: Array, padding_id: int | None, device: torch.device, trains: bool
    ) -> Lookup:
        flat = ids.ravel()
        is_real = slice(None) if padding_id is None else flat != padding_id
        distinct, inverse = np.unique(flat[is_real], return_inverse=True)
        positions = np.full(flat.shape, len(distinct))
        positions[is_real] = inverse
        is_padded = len(inverse) < len(flat)

        shape = len(distinct) + is_padded, self.source.dim
        if device.type == "cpu":
            weight = self._fill(torch.empty(shape, dtype=torch.float32, device=device), distinct)
        else:
            with self._rows_in_lock:
                weight = self._fill(self._rows_in.take(shape, device), distinct).to(device)
        if trains and torch.is_grad_enabled() and isinstance(self.source, Table):
            weight.requires_grad_().register_post_accumulate_grad_hook(
                lambda leaf: self._note_gradient(leaf, distinct)
            )
        padding = len(distinct) if is_padded else None
        return Lookup(weight, torch.from_numpy(positions.reshape(ids.shape)).to(device), padding)

    def _fill(self, weight: torch.Tensor, ids: Array) -> torch.Tensor:
        self._fetch(ids, weight.numpy()[: len(ids)])
        weight[len(ids) :] = 0
        return weight

    def _fetch(self, ids: Array, out: Array) -> None:
        if len(ids) == 0:
            return
        if self._prefetched is not None:
            held, rows, waits = self._prefetched
            places = np.searchsorted(held, ids)
            if (
                waits == self._count_waits()
                and places[-1] < len(held)
                and (held[places] == ids).all()
            ):
                np.take(rows, places, axis=0, out=out, mode="clip")
                return
        self.source.pull(ids, out=out)

    def _note_gradient(self, weight: torch.Tensor, ids: Array) -> None:
        if id(weight) not in self._ids_of_touched:
            self._ids_of_touched[id(weight)] = ids
            self.touched.append(weight)

    def _gradients(self) -> list[tuple[Array, torch.Tensor]]:
        pieces = [(self._ids_of_touched[id(each)], each.grad) for each in self.touched]
        return [(ids, grad[: len(ids)]) for ids, grad in pieces if grad is not None]

    def clear_gradients(self) -> None:
        for weight in self.touched:
            weight.grad = None
        self.touched.clear()
        self._ids_of_touched.clear()

    def merge_gradients(self) -> None:
        """Sums those of each id, as a norm needs."""
        pieces = self._gradients()
        if len(pieces) < 2:
            return
        ids, inverse = np.unique(np.concatenate([ids for ids, _ in pieces]), return_inverse=True)
        device = pieces[0][1].device
        rows = torch.cat([grad.to(device) for _, grad in pieces])
        merged = rows.new_zeros(len(ids), self.source.dim).requires_grad_()
        merged.grad = torch.zeros_like(merged).index_add_(
            0, torch.from_numpy(inverse).to(device), rows
        )
        self.clear_gradients()
        self._note_gradient(merged, ids)

    def gradients_to_push(self) -> tuple[Array, Array] | None:
        """Valid until the next call. The client sums those of an id that several lookups had."""
        pieces = self._gradients()
        if not pieces:
            return None
        if len(pieces) == 1 and pieces[0][1].is_cpu:
            return pieces[0][0], pieces[0][1].numpy()
        all_ids = np.concatenate([ids for ids, _ in pieces])
        rows = self._gradients_out.take((len(all_ids), self.source.dim), pieces[0][1].device)
        for place, (_, grad) in zip(
            torch.split(rows, [len(ids) for ids, _ in pieces]), pieces, strict=True
        ):
            start_copy(place, grad)
        finish_copies(grad.device for _, grad in pieces)
        return all_ids, rows.numpy()
