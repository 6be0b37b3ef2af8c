"""Moves a model's tables between TorchRec and Gradwell. TorchRec is imported only when called."""

from typing import TypeVar

import torch

from gradwell import _arguments

Model = TypeVar("Model", bound=torch.nn.Module)


def from_torchrec(model: Model) -> Model:
    """Replaces a model's EmbeddingBagCollections and EmbeddingCollections, in place.

    Their tables then live in Gradwell, under the names in their configs, and they take and give
    what they did before. The weights that they have are assigned when an Optimizer creates the
    tables, and never again. Tables on the "meta" device start as TorchRec's Uniform. If anything
    cannot be mapped, it raises InvalidArgument and changes nothing. Use the result, since the model
    may be a collection itself.
    """
    from gradwell.torch import _torchrec

    converted: Model = _torchrec.convert(_arguments.instance("model", model, torch.nn.Module))
    return converted


def to_torchrec(model: Model) -> Model:
    """Returns a copy of a converted model with TorchRec's own collections, which hold all rows.

    The model must have its tables, from an Optimizer or from `load_model`.
    """
    from gradwell.torch import _torchrec

    restored: Model = _torchrec.restore(_arguments.instance("model", model, torch.nn.Module))
    return restored
