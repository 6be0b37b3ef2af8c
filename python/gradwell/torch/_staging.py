"""Main memory through which tensors on a device, or of other types, reach the network."""

import math
from collections.abc import Iterable, Sequence

import torch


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
