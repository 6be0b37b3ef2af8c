"""Tensors and tables, and the one call that moves their values."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from gradwell import _arguments, _arrays, _core
from gradwell._arrays import Array, ArrayLike
from gradwell._connection import Connection
from gradwell._errors import InvalidArgument
from gradwell._optimizers import Schedule, rate_text

# A parameter, its ids if it is a table, and values or a place for them. With a _core.Lookup for
# ids, the values are a float32 array that has a row for each of its distinct ids.
Operand: TypeAlias = "tuple[Parameter, ArrayLike, ArrayLike]"
_Ready: TypeAlias = tuple[_core.Parameter, Array | _core.Lookup, Array]

_NO_IDS = np.empty(0, np.int64)

Storage = Literal["float32", "float16", "bfloat16"]


class Parameter:
    """A cheap handle, which any thread may use. The client's methods make them."""

    _kind: str

    def __init__(self, connection: Connection, handle: _core.Parameter) -> None:
        self._connection = connection
        self._handle = handle
        self._name = handle.name
        self._dtype = np.dtype(handle.dtype)
        self._shape = tuple(handle.shape)

    @property
    def name(self) -> str:
        return self._name

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def steps(self) -> int:
        """How many its optimizer has taken, in all runs. Asks the servers."""
        self._connection.settle(before_write=False)
        return self._handle.count_steps()

    @property
    def lr(self) -> float | Schedule:
        """The rate or schedule that this client's pushes get. Asks the servers."""
        self._connection.settle(before_write=False)
        points, per_dataset = self._handle.get_rate()
        return points[0][1] if len(points) == 1 else Schedule(points, per_dataset)

    def set_lr(self, lr: float | Schedule) -> None:
        """Replaces the rate or schedule, for every trainer. The step count carries on.

        It lasts through restarts, until code opens the parameter with another rate than before.
        """
        self._connection.settle()
        _core.set_rates(self._connection.handle, [(self._handle, rate_text(lr))])

    def _to_send(self, ids: ArrayLike, values: ArrayLike, verb: str, noun: str) -> _Ready:
        self._connection.writes[self._name] += 1
        if type(ids) is _core.Lookup:
            return self._handle, ids, values
        ids = self._checked_ids(ids, verb)
        if not (type(values) is np.ndarray and values.dtype is self._dtype and values.flags.carray):
            subject = f'{verb} "{self._name}": {noun}'
            values = _arrays.as_values(values, self._dtype, subject, self._kind)
        if self._kind == "table" and ids.size == 0 and values.shape == (0,):
            values = values.reshape(0, *self._shape)
        self._check_shape(ids, values, verb, noun)
        return self._handle, ids, values

    def _to_receive(self, ids: ArrayLike, out: ArrayLike) -> tuple[_Ready, Array]:
        """Returns where the values are to end up too, which is elsewhere if they must be copied."""
        if type(ids) is _core.Lookup:
            return (self._handle, ids, out), out
        ids = self._checked_ids(ids, "pull from")
        if out is None:
            out = np.empty(self._shape_for(ids), self._dtype)
        elif not (type(out) is np.ndarray and out.dtype is self._dtype and out.flags.writeable):
            out = _arrays.as_destination(out, self._dtype, f'pull from "{self._name}"', self._kind)
        self._check_shape(ids, out, "pull from", "outputs")
        is_direct = out.dtype == self._dtype and out.flags.carray
        return (self._handle, ids, out if is_direct else np.empty(out.shape, self._dtype)), out

    def _checked_ids(self, ids: ArrayLike, verb: str) -> Array:
        return _NO_IDS

    def _shape_for(self, ids: Array) -> tuple[int, ...]:
        return self._shape

    def _check_shape(self, ids: Array, values: Array, verb: str, noun: str) -> None:
        """The extension module checks all but the shape of the ids."""


class Tensor(Parameter):
    """A dense array, cut into blocks across the servers."""

    _kind = "tensor"

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    def push(self, gradient: ArrayLike) -> None:
        """Takes one optimizer step. Integers are added exactly, and wrap around."""
        update(self._connection, gradients=[(self, None, gradient)])

    def pull(self, out: ArrayLike = None) -> Array:
        return update(self._connection, outputs=[(self, None, out)])[0]

    def push_pull(self, gradient: ArrayLike, out: ArrayLike = None) -> Array:
        """Both in one round trip. `out` may be the gradient itself."""
        return update(self._connection, [(self, None, gradient)], outputs=[(self, None, out)])[0]

    def assign(self, values: ArrayLike) -> None:
        """Replaces the values, from which the optimizer goes on with the state that it has."""
        update(self._connection, assignments=[(self, None, values)])

    def __repr__(self) -> str:
        return f"<gradwell.Tensor {self._name!r}: {self._dtype} {self._shape}>"


class Table(Parameter):
    """A row of `dim` float32 values for any 64-bit id, created by its first push or assign.

    Ids may have any shape, and may repeat. Rows have that shape with `dim` added, or are flat.
    """

    _kind = "table"

    @property
    def dim(self) -> int:
        return self._shape[0]

    @property
    def storage(self) -> str:
        """How the servers keep its weights. They are read and written as float32 all the same."""
        return self._handle.storage

    def push(self, ids: ArrayLike, gradients: ArrayLike) -> None:
        """Sums each id's gradients in input order, then takes one optimizer step on those rows."""
        update(self._connection, gradients=[(self, ids, gradients)])

    def pull(self, ids: ArrayLike, out: ArrayLike = None) -> Array:
        """An id that has no row reads as its initial value, and gets no row."""
        return update(self._connection, outputs=[(self, ids, out)])[0]

    def assign(self, ids: ArrayLike, rows: ArrayLike) -> None:
        """The last row given for an id wins."""
        update(self._connection, assignments=[(self, ids, rows)])

    def erase(self, ids: ArrayLike) -> None:
        """Drops these rows with their optimizer state. Ids that have none are passed over."""
        self._connection.settle()
        self._connection.writes[self._name] += 1
        self._handle.erase(self._checked_ids(ids, "erase from"))

    def ids(self) -> Array:
        """Those of all rows, as ascending int64."""
        self._connection.settle(before_write=False)
        return self._handle.list_ids()

    def __len__(self) -> int:
        """The number of rows. Asks the servers."""
        self._connection.settle(before_write=False)
        return self._handle.count_rows()

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"<gradwell.Table {self._name!r}: dim {self.dim}>"

    def _checked_ids(self, ids: ArrayLike, verb: str) -> Array:
        return _arrays.as_ids(ids, f'{verb} "{self._name}"')

    def _shape_for(self, ids: Array) -> tuple[int, ...]:
        return ids.shape + self._shape

    def _check_shape(self, ids: Array, values: Array, verb: str, noun: str) -> None:
        if values.shape not in (self._shape_for(ids), (ids.size, self.dim)):
            raise InvalidArgument(
                f'{verb} "{self._name}": {noun} have shape {values.shape}, but the table\'s dim is '
                f"{self.dim}, so ids of shape {ids.shape} need {self._shape_for(ids)}"
            )


def keeping_settings(
    min_count: int | None, expire_after: int | None, max_rows: int | None, storage: Storage | None
) -> list[str]:
    if storage is not None and not (isinstance(storage, str) and storage in get_args(Storage)):
        _arguments.refuse("storage", '"float32", "float16" or "bfloat16"', storage)

    def checked(name: str, value: int | None, bits: int) -> int | None:
        return None if value is None else _arguments.whole(name, value, least=1, bits=bits)

    return _arguments.settings(
        min_count=checked("min_count", min_count, 32),
        expire_after=checked("expire_after", expire_after, 31),
        max_rows=checked("max_rows", max_rows, 64),
        storage=storage,
    )


def update(
    connection: Connection,
    gradients: Sequence[Operand] = (),
    assignments: Sequence[Operand] = (),
    outputs: Sequence[Operand] = (),
    batch: _core.Batch | None = None,
) -> list[Array]:
    """One round trip. Returns each output as a NumPy array."""
    connection.settle(before_write=bool(gradients or assignments or batch))
    received = [each._to_receive(ids, out) for each, ids, out in outputs]
    _core.update(
        connection.handle,
        [each._to_send(ids, values, "push to", "gradients") for each, ids, values in gradients],
        [each._to_send(ids, values, "assign to", "values") for each, ids, values in assignments],
        [ready for ready, _ in received],
        batch,
    )
    for (_, _, values), out in received:
        if values is not out:
            out[...] = values
    return [out for _, out in received]
