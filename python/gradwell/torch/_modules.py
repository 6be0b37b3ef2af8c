"""Embeddings whose rows live in Gradwell's tables."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch

from gradwell import _arguments, _arrays
from gradwell._arrays import Array, ArrayLike
from gradwell._columns import Ragged
from gradwell._errors import InvalidArgument
from gradwell._optimizers import (
    Initializer,
    Normal,
    Optimizer,
    initializer_settings,
    optimizer_settings,
)
from gradwell._parameters import Storage, keeping_settings
from gradwell.torch._compiling import uncompiled
from gradwell.torch._features import Feature, Mode, Output, even_bounds
from gradwell.torch._pooling import compute
from gradwell.torch._stand_in import new_stand_in
from gradwell.torch._table import HOW_TO_KEEP_ROWS, TableLink, TrainedLink

_CPU = torch.device("cpu")
_VERSION_KEY = "gradwell_table_version"


class TableModule(torch.nn.Module):
    """Its one parameter, `table`, stands for the rows."""

    def __init__(
        self,
        name: str,
        dim: int,
        *,
        init: Initializer | None = None,
        optimizer: Optimizer | None = None,
        padding_idx: int | None = None,
        min_count: int | None = None,
        expire_after: int | None = None,
        max_rows: int | None = None,
        storage: Storage | None = None,
    ) -> None:
        super().__init__()
        self.name = _arguments.text("name", name)
        self.dim = _arguments.whole(f'the dim of "{name}"', dim, least=1, bits=32)
        initializer_settings(Normal() if init is None else init)
        optimizer_settings(optimizer)
        self.init = init
        self.optimizer = optimizer
        keeping_settings(min_count, expire_after, max_rows, storage)
        self.min_count = min_count
        self.expire_after = expire_after
        self.max_rows = max_rows
        self.storage = storage
        if padding_idx is not None:
            padding_idx = _arguments.whole("padding_idx", padding_idx, least=-(2**63))
        self.padding_idx = padding_idx
        self.table = new_stand_in()
        # nn.DataParallel's replicas have no parameters, but they keep this.
        self._stand_ins = (self.table,)
        self._link: TableLink | None = None
        # For the ids from 0 on, if the table does not exist yet.
        self._initial_rows: torch.Tensor | None = None
        self._had_initial_rows = False
        self._lost_rows = False  # In pickling.

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lost_rows": self._lost_rows or self._link is not None}

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Self:
        """The parameter follows the model's device and type, and stays the same object."""
        if not (like := fn(self.table.data)).is_meta:
            self.table.data = torch.ones_like(like)
        return self

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        """It has no entry, only a note beside PyTorch's own of each module."""
        if self._link is not None and hasattr(destination, "_metadata"):
            destination._metadata[prefix[:-1]][_VERSION_KEY] = self._link.version()

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *others: Any) -> None:
        metadata, _strict, missing, unexpected, errors = others
        unexpected += [key for key in state if key.startswith(prefix)]
        link, version = self._link, metadata.get(_VERSION_KEY)
        if version is None:
            if link is not None and link.may_have_trained():
                missing.append(f"{prefix}table (a state_dict has no rows: {HOW_TO_KEEP_ROWS})")
        elif link is None or not link.go_to(version):
            errors.append(
                f'a state_dict has no rows, and "{self.name}" is not as it was when this one was '
                f"taken ({HOW_TO_KEEP_ROWS}; to load the dense weights alone, pass dict(state) and "
                "strict=False)"
            )

    def _connect(self, link: TableLink) -> None:
        self._link, self._initial_rows, self._lost_rows = link, None, False
        if isinstance(link, TrainedLink):
            link.adopt(self.table)
        else:
            self.table._gradients = None

    @property
    def embedding_dim(self) -> int:
        return self.dim

    def extra_repr(self) -> str:
        padding = "" if self.padding_idx is None else f", padding_idx={self.padding_idx}"
        return f"{self.name!r}, {self.dim}{padding}"

    def _feature_of(self, given: ArrayLike) -> Feature:
        link = self._link
        if link is None:
            raise InvalidArgument(
                f'"{self.name}" has no table yet: give its model to Optimizer, attach or '
                "load_model, from gradwell.torch"
            )
        if torch._C._is_tracing():
            raise InvalidArgument(
                f'a trace would keep the rows that "{self.name}" has for this one input (export '
                "the copy that gradwell.torch.to_torch makes)"
            )
        values = given.values if isinstance(given, Ragged) else given
        device = values.device if isinstance(values, torch.Tensor) else _CPU
        if type(values) is torch.Tensor and values.dtype is torch.int64 and values.is_cpu:
            values = values.numpy()
        ids = _arrays.as_ids(values, f'look up in "{self.name}"')
        padding = None if self.padding_idx is None else self.padding_idx % 2**64
        (stand_in,) = self._stand_ins
        trains = stand_in.requires_grad and isinstance(link, TrainedLink)
        return Feature(link, stand_in if trains else None, padding, ids, device)


class Embedding(TableModule):
    """torch.nn.Embedding for any 64-bit id. Modules with one name share one table.

    Rows start as `init`, by default Normal(std=0.01). `optimizer` replaces the Optimizer's `sparse`
    one. `padding_idx` is an id, and not counted from the end; it reads as zero and never trains.
    `min_count`, `expire_after`, `max_rows` and `storage` are as for Client.table.
    """

    @uncompiled
    def forward(self, input: ArrayLike) -> torch.Tensor:
        """Returns float32 on the ids' device, in their shape with `dim` added."""
        return compute([Output([self._feature_of(input)])])[0]


class EmbeddingBag(TableModule):
    """torch.nn.EmbeddingBag for any 64-bit id, with the arguments of Embedding too."""

    def __init__(
        self,
        name: str,
        dim: int,
        mode: Mode = "mean",
        *,
        init: Initializer | None = None,
        optimizer: Optimizer | None = None,
        padding_idx: int | None = None,
        min_count: int | None = None,
        expire_after: int | None = None,
        max_rows: int | None = None,
        storage: Storage | None = None,
        include_last_offset: bool = False,
    ) -> None:
        super().__init__(
            name,
            dim,
            init=init,
            optimizer=optimizer,
            padding_idx=padding_idx,
            min_count=min_count,
            expire_after=expire_after,
            max_rows=max_rows,
            storage=storage,
        )
        if _arguments.text("mode", mode) not in ("sum", "mean", "max"):
            _arguments.refuse("mode", '"sum", "mean" or "max"', mode)
        self.mode = mode
        self.include_last_offset = _arguments.flag("include_last_offset", include_last_offset)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, mode={self.mode!r}"

    @uncompiled
    def forward(
        self, input: ArrayLike, offsets: ArrayLike = None, per_sample_weights: ArrayLike = None
    ) -> torch.Tensor:
        """Takes a bag in each row, flat ids with `offsets`, or a Ragged. An empty bag is zero."""
        return compute([Output([self._bags_of(input, offsets, per_sample_weights)])])[0]

    def _bags_of(
        self,
        input: ArrayLike,
        offsets: ArrayLike = None,
        per_sample_weights: ArrayLike = None,
        *,
        has_last: bool | None = None,
    ) -> Feature:
        feature = self._feature_of(input)
        if isinstance(input, Ragged) and offsets is None:
            offsets, has_last = input.offsets, False
        has_last = self.include_last_offset if has_last is None else has_last
        feature.mode = self.mode
        feature.bounds = self._bounds_of(feature.ids, offsets, has_last)
        if per_sample_weights is not None:
            feature.weights = self._weights_of(feature.ids, per_sample_weights)
        return feature

    def _refuse(self, problem: str) -> InvalidArgument:
        return InvalidArgument(f'look up in "{self.name}": {problem}')

    def _bounds_of(self, ids: Array, offsets: ArrayLike, has_last: bool) -> Array:
        """PyTorch's kernels trust the offsets, and may crash on wrong ones."""
        if ids.ndim == 2 and offsets is None:
            return even_bounds(*ids.shape)
        if ids.ndim != 1 or offsets is None:
            raise self._refuse(
                f"ids have shape {ids.shape}, but must have two axes, or one and offsets"
            )
        subject = f'look up in "{self.name}": offsets'
        starts = _arrays.as_values(offsets, np.dtype(np.int64), subject, "type of an offset")
        if starts.ndim != 1:
            raise self._refuse(f"offsets have shape {starts.shape}, but must have one axis")
        bounds = starts if has_last else np.append(starts, len(ids))
        if (
            len(bounds) == 0
            or bounds[0] != 0
            or bounds[-1] != len(ids)
            or (bounds[1:] < bounds[:-1]).any()
        ):
            end = "to" if has_last else "to at most"
            raise self._refuse(f"offsets must rise from 0 {end} {len(ids)}, the number of ids")
        return np.asarray(bounds)

    def _weights_of(self, ids: Array, given: ArrayLike) -> torch.Tensor:
        if self.mode != "sum":
            raise self._refuse(f'per_sample_weights need the mode "sum", not "{self.mode}"')
        weights = given.values if isinstance(given, Ragged) else given
        if not isinstance(weights, torch.Tensor):
            subject = f'look up in "{self.name}": per_sample_weights'
            weights = torch.tensor(_arrays.as_values(weights, np.dtype("f4"), subject, "table"))
        if weights.shape != ids.shape:
            shape = tuple(weights.shape)
            raise self._refuse(f"per_sample_weights have shape {shape}, but ids have {ids.shape}")
        return weights.float()


def modules_by_table(model: torch.nn.Module) -> dict[str, list[TableModule]]:
    found: dict[str, list[TableModule]] = {}
    for module in model.modules():
        if isinstance(module, TableModule):
            found.setdefault(module.name, []).append(module)
    return found


def shared_setting(modules: list[TableModule], setting: str) -> Any:
    """What those of a table's modules that give the setting agree on, or None."""
    values = [value for module in modules if (value := getattr(module, setting)) is not None]
    for value in values:
        if value != values[0]:
            raise InvalidArgument(
                f'modules that share "{modules[0].name}" have the {setting} {values[0]} and {value}'
            )
    return values[0] if values else None
