"""Turns what users pass into the arrays that the servers take, with a copy only where needed."""

import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gradwell._errors import InvalidArgument

Array: TypeAlias = NDArray[Any]
# A NumPy array, a PyTorch tensor, anything with DLPack or a buffer, or nested lists.
ArrayLike: TypeAlias = Any

STORED_TYPES = [np.dtype(code) for code in ("f4", "f8", "i4", "u4", "i8", "u8")]
_ID_TYPES = (np.dtype(np.int64), np.dtype(np.uint64))


def _is_torch(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _view(value: ArrayLike) -> Array:
    """The value's own memory. Raises TypeError, among others, if NumPy cannot have it."""
    if _is_torch(value):
        return np.asarray(value.detach().numpy())
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    return np.from_dlpack(value) if hasattr(value, "__dlpack__") else np.asarray(memoryview(value))


def as_array(value: ArrayLike, subject: str) -> Array:
    """`subject` starts any error, as in 'push to "w": gradients'."""
    if np.ma.isMaskedArray(value) and value.mask.any():
        raise InvalidArgument(f"{subject} have masked elements")
    try:
        if _is_torch(value):
            is_narrow = value.is_floating_point() and value.element_size() < 4
            value = (value.float() if is_narrow else value).cpu().resolve_neg()
        return _view(value) if hasattr(value, "__dlpack__") else np.asarray(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InvalidArgument(f"{subject} are not an array ({error})") from None


def _exactly(value: ArrayLike, array: Array) -> Array:
    """NumPy makes floats of a list that has integers on both sides of 2**63. This undoes that."""
    if array.dtype.kind not in "fO" or not isinstance(value, list | tuple | int):
        return array
    objects = np.array(value, dtype=object)
    if not all(isinstance(each, int | np.integer) for each in objects.flat):
        return array
    return np.array([int(each) for each in objects.flat], dtype=object).reshape(array.shape)


def _is_whole(array: Array) -> bool:
    if array.dtype.kind == "O" or (array.size == 0 and array.dtype.kind == "f"):
        return all(type(each) is int for each in array.flat)
    return array.dtype.kind in "iu"


def as_ids(value: ArrayLike, action: str) -> Array:
    """Returns int64 or uint64. `action` is as in 'pull from "items"'."""
    if type(value) is np.ndarray and value.dtype in _ID_TYPES:
        return value if value.flags.carray else np.require(value, requirements=["C", "A"])
    array = _exactly(value, as_array(value, f"{action}: ids"))
    if not _is_whole(array):
        hint = " (gradwell.hash turns text into ids)" if array.dtype.kind in "OSTU" else ""
        raise InvalidArgument(f"{action}: ids are {array.dtype}, but must be integers{hint}")
    if array.dtype.kind == "O":
        if not all(-(2**63) <= each < 2**64 for each in array.flat):
            raise InvalidArgument(f"{action}: an id does not fit in 64 bits")
        return np.array([each % 2**64 for each in array.flat], np.uint64).reshape(array.shape)
    return np.require(array, np.uint64 if array.dtype.kind == "u" else np.int64, ["C", "A"])


def as_values(value: ArrayLike, dtype: np.dtype[Any], subject: str, owner: str) -> Array:
    """Rounds to a float type, but is exact for an integer one. `owner` is 'tensor' or 'table'."""
    array = as_array(value, subject)
    if dtype.kind != "f":
        array = _exactly(value, array)
    mismatch = f"{subject} are {array.dtype}, but the {owner} is {dtype}"
    if not (_is_whole(array) or array.dtype.kind in ("bf" if dtype.kind == "f" else "b")):
        raise InvalidArgument(mismatch)
    if dtype.kind != "f" and array.size > 0 and not np.can_cast(array.dtype, dtype):
        limits = np.iinfo(dtype)
        if int(array.min()) < limits.min or int(array.max()) > limits.max:
            raise InvalidArgument(f"{mismatch} and cannot hold them")
    try:
        with np.errstate(over="raise"):
            return np.require(array, dtype, ["C", "A"])
    except (FloatingPointError, OverflowError):
        raise InvalidArgument(f"{mismatch} and cannot hold them") from None


def as_initial(value: ArrayLike, subject: str) -> Array:
    """Keeps an array's type, or widens it to 32 bits. Python's own floats become float32."""
    array = _exactly(value, as_array(value, subject))
    dtype = array.dtype.newbyteorder("=")
    if array.size == 0 and dtype.kind == "O":
        dtype = np.dtype(np.float32)
    elif dtype.kind == "O" and _is_whole(array):
        dtype = np.dtype(np.uint64)
    elif dtype.kind == "f" and (dtype.itemsize < 4 or type(value) in (list, tuple, float)):
        dtype = np.dtype(np.float32)
    elif dtype.kind in "biu" and dtype.itemsize < 4:
        dtype = np.dtype(np.int32)
    if dtype not in STORED_TYPES:
        kinds = ", ".join(map(str, STORED_TYPES))
        raise InvalidArgument(f"{subject} are {array.dtype}, but a tensor is one of {kinds}")
    return as_values(array, dtype, subject, "tensor")


def as_destination(out: ArrayLike, dtype: np.dtype[Any], action: str, owner: str) -> Array:
    """The memory of a pull's `out`, whatever its layout."""
    try:
        array = _view(out)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InvalidArgument(f"{action}: out is not an array in main memory ({error})") from None
    if not array.flags.writeable:
        raise InvalidArgument(f"{action}: out is read-only")
    holds_integers = array.dtype.kind in "iu" and np.can_cast(dtype, array.dtype)
    if not (array.dtype.kind == "f" if dtype.kind == "f" else holds_integers):
        raise InvalidArgument(f"{action}: out is {array.dtype}, but the {owner} is {dtype}")
    return array
