"""A trainer's connection to a cluster."""

import contextlib
import math
import os
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, Self, TypeAlias

from gradwell import _arguments, _arrays, _core, _evaluation, _opening, _sources
from gradwell._arguments import Path
from gradwell._arrays import Array, ArrayLike
from gradwell._batch import Batch, checked_batch
from gradwell._columns import ColumnChoice
from gradwell._connection import Connection
from gradwell._dataset import Dataset
from gradwell._errors import InvalidArgument
from gradwell._group import ALONE
from gradwell._log import Log
from gradwell._metrics import Metric
from gradwell._once import Once, initializing
from gradwell._optimizers import (
    Initializer,
    Optimizer,
    Zeros,
    initializer_settings,
    optimizer_settings,
)
from gradwell._parameters import Operand, Storage, Table, Tensor, keeping_settings, update
from gradwell._rows import Rows
from gradwell._sources import FileOptions
from gradwell._tensorboard import EventLog

# {tensor: values, table: (ids, rows)}, or a list of those pairs.
Writes: TypeAlias = Mapping[Any, Any] | Iterable[tuple[Tensor | Table, Any]]
Reads: TypeAlias = Iterable[Tensor | tuple[Table, ArrayLike]]


def set_log_level(level: Literal["debug", "info", "warning", "error"]) -> None:
    """For what this process logs to standard error, and the local clusters that it starts next."""
    _core.set_log_level(_arguments.text("level", level))


def connect(
    address: str | None = None,
    timeout: float | None = 60,
    *,
    check_finite: bool = True,
    transport: Literal["auto", "tcp"] = "auto",
    token: str | None = None,
    wire: Literal["float32", "bfloat16"] | None = None,
    tensorboard: Path | None = None,
) -> "Client":
    """Waits until the cluster's servers have come. With no address, reads GRADWELL_CLUSTER.

    A serve:// address gives a client of serving replicas, which can only pull.

    `timeout` is how many seconds any one call may wait, and None is for ever. `check_finite`
    refuses a push that holds a NaN or an infinity. The "auto" `transport` shares memory with
    servers on this host. `token` takes the place of GRADWELL_TOKEN. With the `wire` "bfloat16",
    gradients and pulled weights are rounded to half their size on the way. `tensorboard` is a
    directory in which `log` also writes events.
    """
    if _arguments.text("transport", transport) not in ("auto", "tcp"):
        _arguments.refuse("transport", '"auto" or "tcp"', transport)
    if wire is not None and _arguments.text("wire", wire) not in ("float32", "bfloat16"):
        _arguments.refuse("wire", '"float32" or "bfloat16"', wire)
    if not isinstance(token, str | None):
        raise InvalidArgument(f"token must be a str, not {type(token).__name__}")
    settings = _arguments.settings(
        timeout=math.inf if timeout is None else _arguments.number("timeout", timeout),
        check_finite=_arguments.flag("check_finite", check_finite),
        token=token,
        transport=transport,
        wire=wire,
    )
    address = "" if address is None else _arguments.text("address", address)
    directory = None if tensorboard is None else _arguments.path("tensorboard", tensorboard)
    client = Client(Connection(_core.connect(address, settings)))
    if directory is not None:
        client._events = EventLog(os.fsdecode(directory), client._handle.count_steps)
        weakref.finalize(client, client._events.close)
    return client


class Client:
    """Any thread may use it. A forked child must connect anew.

    A call that returns has been applied exactly once, whatever died on the way. One that raises
    InvalidArgument has changed nothing. Any other error says if a part may have been applied.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._handle = connection.handle
        self._events: EventLog | None = None

    def close(self) -> None:
        """Waits for this thread's pushes, hands back all batches, and leaves the cluster.

        Later calls, on its parameters and datasets too, raise InvalidArgument. A `with` block
        closes the client at its end.
        """
        try:
            self._connection.settle(before_write=False)
        finally:
            if self._events is not None:
                self._events.close()
            self._handle.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def tensor(self, name: str, initial: ArrayLike, optimizer: Optimizer | None = None) -> Tensor:
        """Creates it, or opens it if it exists. All trainers may call this at once.

        With no optimizer, floats can only be assigned. A tensor that exists with another shape,
        type or kind of optimizer is an error. Optimizer settings other than those that it was last
        opened with come into force at this client's first write to it.
        """
        name = _arguments.text("name", name)
        values = _arrays.as_initial(initial, f'open "{name}": the initial values')
        handle = _core.open_tensor(self._handle, name, values, optimizer_settings(optimizer))
        return Tensor(self._connection, handle)

    def table(
        self,
        name: str,
        dim: int,
        optimizer: Optimizer | None = None,
        init: Initializer = Zeros(),
        *,
        min_count: int | None = None,
        expire_after: int | None = None,
        max_rows: int | None = None,
        storage: Storage | None = None,
    ) -> Table:
        """Creates it, or opens it if it exists, as `tensor` does.

        An id gets a row with its `min_count`-th push. A row goes after `expire_after` steps with no
        update, and past `max_rows` the least recently updated go first. A `storage` of
        "float16" or "bfloat16" halves the memory of the weights.
        """
        name = _arguments.text("name", name)
        dim = _arguments.whole(f'open "{name}": dim', dim, least=1, bits=32)
        settings = optimizer_settings(optimizer), initializer_settings(init)
        keeping = keeping_settings(min_count, expire_after, max_rows, storage)
        return Table(
            self._connection, _core.open_table(self._handle, name, dim, *settings, keeping)
        )

    def get_tensor(self, name: str) -> Tensor:
        """Opens a tensor that must exist."""
        handle = _core.get_parameter(self._handle, _arguments.text("name", name), False)
        return Tensor(self._connection, handle)

    def get_table(self, name: str) -> Table:
        """Opens a table that must exist."""
        handle = _core.get_parameter(self._handle, _arguments.text("name", name), True)
        return Table(self._connection, handle)

    def names(self) -> list[str]:
        """Of all tensors and tables, in order."""
        return self._handle.names()

    def drop(self, name: str) -> None:
        """Removes a tensor or a table, with its optimizer state, and frees its name.

        All trainers may call it, and a restarted one may call it again: it acts once. It is an
        error if an unfinished dataset trains the parameter, or if none has ever had that name.
        """
        name = _arguments.text("name", name)
        self._connection.settle()
        self._connection.group.decide(f"calling drop({name!r})", lambda: self._handle.drop(name))

    def pull(self, parameters: Reads, out: Sequence[ArrayLike] | None = None) -> list[Array]:
        """Reads [tensor, (table, ids), ...] in one round trip. `out` has an entry for each."""
        return update(self._connection, outputs=_reads(parameters, out))

    def push(self, gradients: Writes, batch: Batch | None = None, *, assign: Writes = ()) -> None:
        """Applies {tensor: gradient, table: (ids, gradients), ...} in one round trip.

        With a batch, that is the batch's one update, whichever trainer sends it. Push batches in
        the order that they came. `assign` replaces other parameters' values in the same update.
        """
        self.push_pull(gradients, (), batch, assign=assign)

    def push_pull(
        self,
        gradients: Writes,
        parameters: Reads,
        batch: Batch | None = None,
        *,
        assign: Writes = (),
        out: Sequence[ArrayLike] | None = None,
    ) -> list[Array]:
        """`push`, then `pull`, in one round trip."""
        handle = None if batch is None else checked_batch(batch)._handle
        reads = _reads(parameters, out)
        return update(self._connection, _writes(gradients), _writes(assign), reads, handle)

    def dataset(
        self,
        name: str,
        source: Path | Iterable[Path] | int | Log,
        batch_size: int = 512,
        passes: int = 1,
        *,
        follow: bool = False,
        max_wait: float | None = None,
        settle: float | None = None,
        columns: ColumnChoice = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
        batches_per_task: int | None = None,
        prefetch: int = 1,
        consistency: Literal["async", "ssp", "sync"] = "async",
        round_size: int | None = None,
        staleness: int | None = None,
        format: str | None = None,
        separator: str | None = None,
        header: bool | None = None,
        encoding: str | None = None,
        decimal: Literal[".", ","] | None = None,
        quote: Literal["double", "backslash", "none"] | None = None,
    ) -> Dataset:
        """Creates it, or opens it if it exists. All trainers may call this at once.

        `source` is one or more directories or shell patterns, or a number of rows for your own
        reader. The list of files is frozen now. Once they are trained, a later run's first call
        adds those that are new, and may give other options for them.

        With `follow`, or with a Log such as `gradwell.Kafka`, it is a stream: data is taken as it
        arrives, until `stop()`. Rows that are too few for a batch are trained after `max_wait`
        (0.5) seconds. A file is taken once it has stayed the same for `settle` seconds: 2 on this
        machine's disks, and 30 on others. Messages have `columns` if those give their types, and
        `format` is "json" or "arrow".

        `prefetch` is how many batches this trainer may hold unpushed.
        With "ssp" no batch starts more than `staleness` (2) rounds of `round_size` (4) batches
        after the oldest unfinished one. With "sync" each round is averaged and applied as one step,
        and the result depends on neither the cluster's size nor its failures.
        `columns` and the last six are as for `gradwell.read`.
        """
        if batches_per_task is not None:
            batches_per_task = _arguments.whole("batches_per_task", batches_per_task, least=1)
        if round_size is not None:
            round_size = _arguments.whole("round_size", round_size, least=1, bits=32)
        if staleness is not None:
            staleness = _arguments.whole("staleness", staleness, bits=32)
        batching = _arguments.settings(
            batch_size=_arguments.whole("batch_size", batch_size, least=1),
            passes=_arguments.whole("passes", passes, least=1, bits=32),
            shuffle=_arguments.flag("shuffle", shuffle),
            seed=_arguments.whole("seed", seed),
            drop_last=_arguments.flag("drop_last", drop_last),
            batches_per_task=batches_per_task,
            prefetch=_arguments.whole("prefetch", prefetch, least=1),
            consistency=_arguments.text("consistency", consistency),
            round_size=round_size,
            staleness=staleness,
            follow=_arguments.flag("follow", follow),
            max_wait=None if max_wait is None else _arguments.number("max_wait", max_wait),
            settle=None if settle is None else _arguments.number("settle", settle),
        )
        is_log = isinstance(source, Log)
        if (max_wait is not None and not (follow or is_log)) or (settle is not None and not follow):
            raise InvalidArgument("max_wait is for streams, and settle for files with follow=True")
        options = FileOptions(columns, format, separator, header, encoding, decimal, quote)
        name = _arguments.text("name", name)
        if isinstance(source, Log):
            return _opening.open_log(self._connection, name, source, batching, options)
        rows = _sources.rows_or_patterns(source, options)
        if isinstance(rows, int):
            return _opening.open_counted(self._connection, name, rows, batching)
        return _opening.open_files(self._connection, name, rows, batching, options)

    def initialize(
        self, selected: bool = True, group: str = "default"
    ) -> contextlib.AbstractContextManager[bool]:
        """Creates and fills many parameters as one unit, once in the cluster's life for a group.

        Of the trainers that are `selected`, one gets True. The others wait until its block has
        ended, and get False. If it raises or dies, nobody sees what it made, and another is
        elected. So is another if it is silent for a lease, and its block then raises Error.
        """
        selected, group = _arguments.flag("selected", selected), _arguments.text("group", group)
        return initializing(self._connection, selected, group)

    def once(self, name: str, *, forever: bool = False) -> Once:
        """Gives True to one trainer. The others wait until its block has ended, and get False.

        If it raises, dies or is silent for a lease, another gets True, so the block must be safe
        to repeat. A name is done for the data that this client has last looped over, so the block
        runs again after the next day's. With `forever`, or before any loop, it stays done.
        The block can leave a `value` for all trainers: see Once.
        """
        name, forever = _arguments.text("name", name), _arguments.flag("forever", forever)
        return Once(self._connection, name, forever)

    def evaluate(
        self,
        source: Path | Iterable[Path] | int,
        measure: Callable[[Rows], Mapping[str, Metric]],
        batch_size: int = 512,
        *,
        columns: ColumnChoice = None,
        format: str | None = None,
        separator: str | None = None,
        header: bool | None = None,
        encoding: str | None = None,
        decimal: Literal[".", ","] | None = None,
        quote: Literal["double", "backslash", "none"] | None = None,
    ) -> dict[str, float]:
        """Measures the model on some rows, which the trainers share out. All get the same result.

        >>> client.evaluate("valid.csv", lambda rows: {"auc": Auc(labels(rows), scores(rows))})
        {'auc': 0.79}

        `measure` gives each batch's Auc, LogLoss, Mean or Sum by name. Every row counts once,
        whoever dies, and a trainer that is restarted gets the result that the others got. Inside a
        loop over a dataset, or a `once` block, this trainer does all of it. The other arguments are
        as for `dataset`.
        """
        if not callable(measure):
            _arguments.refuse("measure", "a function of some rows", measure)
        batch_size = _arguments.whole("batch_size", batch_size, least=1)
        options = FileOptions(columns, format, separator, header, encoding, decimal, quote)
        rows = _sources.rows_or_patterns(source, options)
        scan = _sources.scanner(rows, batch_size, options)
        data = f"{_sources.describe(rows)} {batch_size} {options.settings()}"
        return _evaluation.evaluate(self._connection, data, scan, measure)

    def log(self, values: Mapping[str, Any] | None = None, /, **more: Any) -> None:
        """Reports numbers, as in `log(loss=loss)`, to the dashboard, `status` and the metrics.

        They show each name's mean over all trainers, second by second. It never waits for the
        cluster, so it can be called for every batch. Arrays and tensors of one element will do.
        """
        if not isinstance(values, Mapping | None):
            _arguments.refuse("log: the values", "a mapping from names to numbers", values)
        pairs = {**(values or {}), **more}.items()
        logged = [(_arguments.text("log: a name", k), _logged(k, v)) for k, v in pairs]
        self._handle.log(logged)
        if self._events is not None:
            self._events.add(logged)

    def checkpoint(self, name: str | None = None) -> str:
        """Has the cluster take a checkpoint, while training goes on, and returns its path.

        One that has a name is kept until it is deleted. A name that is taken is an error, unless
        another trainer of this run, or this one before a restart, took it with the same call.
        """
        name = None if name is None else _arguments.text("name", name)
        self._connection.prepare_to_save()
        group = ALONE if name is None else self._connection.group
        action = f"calling checkpoint({name!r})"
        return os.fsdecode(group.decide(action, lambda: self._handle.checkpoint(name)))

    def save(self, path: Path) -> None:
        """Writes every parameter's weights to one safetensors file, replaced atomically."""
        self._connection.prepare_to_save()
        self._handle.save(_arguments.path("path", path))

    def load(
        self,
        path: Path,
        *,
        only: Iterable[str] | None = None,
        reset_optimizer: bool = False,
        again: bool = False,
    ) -> bool:
        """Makes the parameters in such a file read as they do there, and creates those missing.

        Another tool's safetensors file will do too, and its narrow types are widened to 32 bits.
        `only` names the ones to take, and `reset_optimizer` starts their optimizer state and step
        counts afresh. One trainer loads while the others wait. A client that has pushed nothing
        leaves a file that the cluster has loaded before, unless `again` asks for it once more in
        this run. Returns whether this call loaded it.
        """
        if isinstance(only, str):
            _arguments.refuse("only", "a list of names", only)
        if only is not None:
            only = [
                _arguments.text("each of only", name) for name in _arguments.listed("only", only)
            ]
        reset_optimizer = _arguments.flag("reset_optimizer", reset_optimizer)
        again = _arguments.flag("again", again)
        arguments = _arguments.path("path", path), only, reset_optimizer, again
        self._connection.settle()
        group = self._connection.group
        has_loaded = group.decide("calling load()", lambda: self._handle.load(*arguments))
        self._connection.note_load(only)
        return has_loaded and group.rank == 0


def _writes(given: Writes) -> list[Operand]:
    operands: list[Operand] = []
    for parameter, values in _arguments.pairs("what is pushed", given):
        if isinstance(parameter, Tensor):
            operands.append((parameter, None, values))
        elif not isinstance(parameter, Table):
            _arguments.refuse("what is pushed to", "a Tensor or a Table", parameter)
        elif _arguments.is_pair(values):
            operands.append((parameter, values[0], values[1]))
        else:
            _arguments.refuse(f'a push to the table "{parameter.name}"', "(ids, rows)", values)
    return operands


def _reads(given: Reads, out: Sequence[ArrayLike] | None) -> list[Operand]:
    items = _arguments.listed("what is pulled", given)
    places = [None] * len(items) if out is None else _arguments.listed("out", out)
    if len(places) != len(items):
        raise InvalidArgument(f"out has {len(places)} entries, but {len(items)} are pulled")
    operands: list[Operand] = []
    for item, place in zip(items, places, strict=True):
        if isinstance(item, Tensor):
            operands.append((item, None, place))
        elif _arguments.is_pair(item) and isinstance(item[0], Table):
            operands.append((item[0], item[1], place))
        else:
            _arguments.refuse("each pull", "a tensor or (table, ids)", item)
    return operands


def _logged(name: str, value: Any) -> float:
    if hasattr(value, "item") and math.prod(getattr(value, "shape", [0])) == 1:
        value = value.item()
    return _arguments.number(f'log: "{name}"', value)
