"""What `batch.columns` gives, whatever the file's format. docs/python.md lists the types."""

import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from gradwell import _arguments
from gradwell._arrays import Array, as_array, as_values
from gradwell._errors import InvalidArgument

# Names or numbers from 1, alone or each with its type.
ColumnChoice: TypeAlias = Iterable[str | int] | Mapping[Any, DTypeLike | None] | None

TEXT = np.dtype(object)


@dataclass(frozen=True, eq=False)
class Ragged:
    """A list for each row, as EmbeddingBag takes them: row `i` starts at `values[offsets[i]]`."""

    values: Any
    offsets: Array

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, row: int) -> Any:
        if not isinstance(row, int | np.integer):
            _arguments.refuse("an index into a Ragged", "a row's number", row)
        row = range(len(self))[row]
        end = self.offsets[row + 1] if row + 1 < len(self) else len(self.values)
        if isinstance(self.values, Ragged):
            return [self.values[inner] for inner in range(self.offsets[row], end)]
        return self.values[self.offsets[row] : end]

    @property
    def lengths(self) -> Array:
        return np.diff(np.asarray(self.offsets, np.int64), append=len(self.values))

    def pad(self, length: int | None = None, value: Any = 0, *, left: bool = False) -> Array:
        """Makes an array with `length` values in each row, by default as many as the longest has.

        >>> Ragged(np.array([1, 2, 3, 4]), np.array([0, 1])).pad(2, left=True).tolist()
        [[0, 1], [3, 4]]

        A longer list keeps its first values. With `left`, the padding comes first and a longer
        list keeps its last, as a history needs.
        """
        if isinstance(self.values, Ragged):
            raise InvalidArgument("only a Ragged of plain values can be padded, not one of lists")
        values, lengths = as_array(self.values, "a Ragged's values"), self.lengths[:, None]
        if length is None:
            length = int(lengths.max(initial=0))
        places = np.arange(_arguments.whole("length", length))[None, :]
        places = places + (lengths - length if _arguments.flag("left", left) else 0 * lengths)
        if values.dtype.kind in "iuf":
            value = as_values(value, values.dtype, "the values to pad with", "Ragged")
        padded = np.full((*places.shape, *values.shape[1:]), value, values.dtype)
        is_there = (places >= 0) & (places < lengths)
        padded[is_there] = values[(places + np.asarray(self.offsets, np.int64)[:, None])[is_there]]
        return padded


class DoubtfulText(np.ndarray[Any, Any]):
    """Cells that would get other ids from gradwell.hash if their file had only numbers."""


class NoSuchColumn(InvalidArgument, KeyError):
    __str__ = Exception.__str__


def resolve(key: object, names: Sequence[str], owner: str) -> str:
    """A column goes by its name or, where none has that name, by its number from 1."""
    spelling = str(key) if isinstance(key, str | numbers.Integral) else ""
    if spelling in names:
        return spelling
    if spelling.isascii() and spelling.isdigit() and 1 <= int(spelling) <= len(names):
        return names[int(spelling) - 1]
    raise NoSuchColumn(f"{owner} has no column {key!r}; it has {_listing(names)}")


def _listing(names: Sequence[str]) -> str:
    return (", ".join(names[:50]) or "none") + (", and more" if len(names) > 50 else "")


def type_of(key: object, given: DTypeLike | None) -> np.dtype[Any] | None:
    try:
        dtype = None if given is None else np.dtype(given)
    except (TypeError, ValueError):
        dtype = np.dtype("V")
    if dtype is not None and dtype.kind not in "OUfiu":
        _arguments.refuse(f"the type of column {key!r}", "str, or an integer or float type", given)
    return TEXT if dtype is not None and dtype.kind in "OU" else dtype


class Schema:
    """The columns of some files, and those of them that were chosen, with any type asked for."""

    def __init__(self, names: Sequence[str], choice: ColumnChoice, owner: str) -> None:
        self._names, self._owner = names, owner
        if isinstance(choice, str | bytes) or not isinstance(choice, Iterable | None):
            _arguments.refuse("columns", "a list of names, or a dict of their types", choice)
        keys = names if choice is None else choice
        self.chosen = {
            resolve(key, names, owner): type_of(
                key, keys[key] if isinstance(keys, Mapping) else None
            )
            for key in _arguments.listed("columns", keys)
        }

    def find(self, key: object) -> str:
        name = key if isinstance(key, str) and key in self.chosen else None
        name = name or resolve(key, self._names, self._owner)
        if name not in self.chosen:
            raise NoSuchColumn(
                f"{key!r} is not among the chosen columns: {_listing([*self.chosen])}"
            )
        return name


def cast(values: Array, dtype: np.dtype[Any] | None, subject: str) -> Array:
    """To the numeric type that was asked for, which may round them but no more."""
    if dtype is None or dtype == values.dtype:
        return values
    if values.dtype.kind in "biuf":
        with np.errstate(invalid="ignore", over="ignore"):
            result = values.astype(dtype)
        if np.all(np.isinf(result) == np.isinf(values) if dtype.kind == "f" else result == values):
            return result
    raise InvalidArgument(f"{subject} has {values.dtype} values that {dtype} cannot hold")


class Columns(Mapping[Any, Any]):
    """A NumPy array, or a Ragged, for each column. Each is read when it is first asked for."""

    def __init__(
        self,
        schema: Schema,
        read: Callable[[str], Array | Ragged],
        read_ids: Callable[[str], Array] | None = None,
    ) -> None:
        self._schema = schema
        self._read = read
        self._read_ids = read_ids
        self._values: dict[str, Array | Ragged] = {}

    def __getitem__(self, key: str | int) -> Any:
        name = self._schema.find(key)
        if name not in self._values:
            self._values[name] = self._read(name)
        return self._values[name]

    def ids(self, key: str | int) -> Array:
        """The int64 id of each cell of a CSV column, as `gradwell train` gives it.

        It follows from the column's name and the cell's text alone, in any file.
        """
        if self._read_ids is None:
            raise InvalidArgument("only the cells of CSV have ids of their own: use gradwell.hash")
        return self._read_ids(self._schema.find(key))

    def __iter__(self) -> Iterator[str]:
        return iter(self._schema.chosen)

    def __len__(self) -> int:
        return len(self._schema.chosen)

    def __repr__(self) -> str:
        return f"<gradwell.Columns: {_listing([*self])}>"
