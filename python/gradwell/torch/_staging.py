"""Main memory through which tensors on a device, or of other types, reach the network."""

import functools
import math
from collections.abc import Iterable, Sequence

import torch

from gradwell._arrays import Array


class Staging:
    """A buffer that is used again at every step. It is pinned once a GPU has used it."""

    def __init__(self, dtype: torch.dtype) -> None:
        self._buffer = torch.empty(0, dtype=dtype, device="cpu")
        self._is_pinned = False

    def take(self, shape: Sequence[int], device: torch.device) -> torch.Tensor:
        """Valid until the next call."""
        count = math.prod(shape)
        must_pin = device.type == "cuda" and not self._is_pinned
        if count > len(self._buffer) or must_pin:
            self._is_pinned |= must_pin
            size = max(count, 2 * len(self._buffer))
            with torch.inference_mode(False):
                self._buffer = torch.empty(
                    size, dtype=self._buffer.dtype, device="cpu", pin_memory=self._is_pinned
                )
        return self._buffer[:count].view(tuple(shape))


def start_copy(target: torch.Tensor, source: torch.Tensor) -> None:
    """Until `finish_copies`, a copy to or from a GPU may still be going on."""
    target.copy_(source, non_blocking=target.is_cuda or source.is_cuda)


def finish_copies(devices: Iterable[torch.device]) -> None:
    for device in set(devices):
        if device.type == "cuda":
            torch.cuda.current_stream(device).synchronize()


@functools.cache
def _side_stream(device: torch.device) -> "torch.cuda.Stream":
    return torch.cuda.Stream(device)


def upload(staged: torch.Tensor, device: torch.device) -> torch.Tensor:
    """To a GPU, it copies on a side stream, beside the work that is queued there already."""
    if device.type != "cuda":
        return staged.to(device)
    main, side = torch.cuda.current_stream(device), _side_stream(device)
    with torch.cuda.stream(side):
        copy = staged.to(device, non_blocking=True)
    main.wait_stream(side)
    copy.record_stream(main)
    return copy


def download(tensors: Sequence[torch.Tensor]) -> list[Array]:
    """Arrays of their own for tensors on a device, and views of those in main memory."""
    copies = [
        each if each.is_cpu else each.to("cpu", non_blocking=each.is_cuda) for each in tensors
    ]
    finish_copies(each.device for each in tensors if not each.is_cpu)
    return [each.numpy() for each in copies]
