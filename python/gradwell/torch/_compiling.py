"""Keeps calls to the servers out of torch.compile's graphs."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import torch

Function = TypeVar("Function", bound=Callable[..., Any])


def uncompiled(function: Function) -> Function:
    """torch.compiler.disable, keeping the function's type."""
    disable: Any = torch.compiler.disable
    return cast(Function, disable(function))
