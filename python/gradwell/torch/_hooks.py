"""What an Optimizer leaves on its model.

None keeps the Optimizer alive, and none does anything in a copy or a pickle of the model.
"""

import weakref
from collections.abc import Callable
from typing import Any

import torch

from gradwell.torch._compiling import uncompiled


class Hook:
    def __init__(self, method: Callable[[], None] | None = None) -> None:
        self._method = None if method is None else weakref.WeakMethod(method)

    def __call__(self, *arguments: object) -> None:
        self._run()

    @uncompiled
    def _run(self) -> None:
        if self._method is not None and (method := self._method()) is not None:
            method()

    def __reduce__(self) -> tuple[Any, ...]:
        return Hook, ()


class InnerHook(Hook):
    """For the modules below the model, each of which would otherwise split a compiled graph."""

    def __call__(self, *arguments: object) -> None:
        if not torch.compiler.is_compiling():
            self._run()


class ZeroGrad:
    """Takes the place of a module's zero_grad, which finds only parameters and has no hook."""

    def __init__(self, model: torch.nn.Module, hooks: list[Hook]) -> None:
        self._model = model
        self._hooks = hooks

    @classmethod
    def extend(cls, model: torch.nn.Module, method: Callable[[], None]) -> None:
        earlier = vars(model).get("zero_grad")
        hooks = earlier._hooks if isinstance(earlier, cls) else []
        vars(model)["zero_grad"] = cls(model, [*hooks, Hook(method)])

    def __call__(self, *arguments: Any, **options: Any) -> None:
        for hook in self._hooks:
            hook()
        type(self._model).zero_grad(self._model, *arguments, **options)
