"""Reads TorchRec's jagged tensors, without importing TorchRec."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from gradwell import _arguments
from gradwell._arrays import Array


@dataclass(slots=True)
class Jagged:
    """One feature. Bag i has the values from bounds[i] up to bounds[i + 1]."""

    values: torch.Tensor
    bounds: Array
    weights: torch.Tensor | None

    @staticmethod
    def of(given: object) -> "Jagged | None":
        """None unless it is a Jagged or a JaggedTensor."""
        if isinstance(given, Jagged):
            return given
        if not _is_torchrec(given, "JaggedTensor"):
            return None
        tensor: Any = given
        return Jagged(tensor.values(), tensor.offsets().cpu().numpy(), tensor.weights_or_none())

    def select(self, bags: Array) -> "Jagged":
        lengths = np.diff(self.bounds)[bags]
        bounds = np.concatenate([[0], np.cumsum(lengths)])
        places = np.repeat(self.bounds[bags] - bounds[:-1], lengths) + np.arange(bounds[-1])
        index = torch.from_numpy(places).to(self.values.device)
        return Jagged(
            self.values[index], bounds, None if self.weights is None else self.weights[index]
        )


def jagged_features(features: Any, expands: bool) -> dict[str, Jagged]:
    """Of a KeyedJaggedTensor. With `expands`, a de-duplicated batch gets all its samples."""
    if not _is_torchrec(features, "KeyedJaggedTensor"):
        _arguments.refuse("the features", "a dict or a KeyedJaggedTensor", features)
    values, weights = features.values(), features.weights_or_none()
    offsets = features.offsets().cpu().numpy().astype(np.int64, copy=False)
    starts = features.lengths_offset_per_key()
    found = {}
    for i, key in enumerate(features.keys()):
        bounds = offsets[starts[i] : starts[i + 1] + 1]
        own = slice(int(bounds[0]), int(bounds[-1]))
        found[key] = Jagged(
            values[own], bounds - bounds[0], None if weights is None else weights[own]
        )
    if expands and (inverse := features.inverse_indices_or_none()) is not None:
        bags = dict(zip(inverse[0], inverse[1].cpu().numpy(), strict=True))
        found = {
            key: each.select(bags[key]) if key in bags else each for key, each in found.items()
        }
    return found


def _is_torchrec(value: object, name: str) -> bool:
    module = sys.modules.get("torchrec.sparse.jagged_tensor")
    return module is not None and isinstance(value, getattr(module, name))
