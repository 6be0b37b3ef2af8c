"""A model's own tensors, and their twins on the servers."""

from collections.abc import Iterator

import torch

from gradwell._arrays import Array
from gradwell._errors import InvalidArgument
from gradwell._parameters import Tensor
from gradwell.torch._staging import Staging, start_copy

_STORED_TYPES = (torch.float32, torch.float64, torch.int32, torch.int64)


class DenseLink:
    """One entry of a state_dict. It takes gradients while it requires them, and else is *kept*:
    assigned at a step if this trainer has changed it."""

    remote: Tensor

    def __init__(self, name: str, owner: torch.nn.Module, attribute: str) -> None:
        self.name = name
        self._owner, self._attribute = owner, attribute
        local = self.local
        if torch.nn.parameter.is_lazy(local) or local.is_meta:
            raise InvalidArgument(f'"{name}" has no values yet: run the model once first')
        if local.is_complex() or local.is_quantized or local.layout != torch.strided:
            raise InvalidArgument(
                f'"{name}" is {local.dtype} and {local.layout}, which no tensor is'
            )
        narrow = torch.float32 if local.is_floating_point() else torch.int32
        self._dtype = local.dtype if local.dtype in _STORED_TYPES else narrow
        self._incoming = Staging(self._dtype)
        self._outgoing = Staging(self._dtype)
        # For one that is kept: its value when it last agreed with the servers.
        self._agreed: torch.Tensor | None = None

    @property
    def local(self) -> torch.Tensor:
        """Looked up each time, since `model.to()` and `self.count = self.count + 1` replace it."""
        tensor: torch.Tensor = getattr(self._owner, self._attribute)
        return tensor

    def _is_direct(self, tensor: torch.Tensor) -> bool:
        return tensor.is_cpu and tensor.dtype == self._dtype and tensor.is_contiguous()

    def stage(self, tensor: torch.Tensor) -> Array:
        """The tensor in main memory, after `finish_copies` and until the next call."""
        tensor = tensor.detach() if tensor.layout == torch.strided else tensor.to_dense()
        if self._is_direct(tensor):
            return tensor.numpy()
        staged = self._outgoing.take(tensor.shape, tensor.device)
        start_copy(staged, tensor)
        return staged.numpy()

    def has_changed(self) -> bool:
        local = self.local.detach()
        if self._agreed is None or self.local.requires_grad:
            return False
        if self._agreed.shape != local.shape:
            return True
        agreed = self._agreed = self._agreed.to(local)
        return not torch.equal(_bytes_of(agreed), _bytes_of(local))

    def note_agreed(self) -> None:
        local = self.local
        with torch.inference_mode(False):
            self._agreed = None if local.requires_grad else local.detach().clone()

    def undo_change(self) -> None:
        if (
            self._agreed is not None
            and self.has_changed()
            and self._agreed.shape == self.local.shape
        ):
            self.local.data.copy_(self._agreed)

    def destination(self) -> Array:
        """Where to pull it to, before `deliver`."""
        local = self.local.detach()
        if self._is_direct(local):
            return local.numpy()
        return self._incoming.take(local.shape, local.device).numpy()

    def deliver(self, values: Array) -> None:
        if not self._is_direct(self.local):
            start_copy(self.local.data, torch.from_numpy(values))
        self.note_agreed()


def _bytes_of(tensor: torch.Tensor) -> torch.Tensor:
    """Unlike the values, these equal themselves where there is a NaN."""
    return tensor.contiguous().view(-1).view(torch.uint8)


def dense_links(model: torch.nn.Module) -> Iterator[DenseLink]:
    """A tensor that has several names in the state_dict goes by its first."""
    places = {
        id(tensor): (module, attribute)
        for module in reversed(list(model.modules()))
        for attribute, tensor in [
            *module.named_buffers(recurse=False),
            *module.named_parameters(recurse=False),
        ]
    }
    for name, tensor in model.state_dict(keep_vars=True).items():
        if (place := places.pop(id(tensor), None)) is not None:
            yield DenseLink(name, *place)
