"""Logs of messages as the sources of streams."""

import abc
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, ParamSpec, TypeVar

from gradwell import _arguments
from gradwell._errors import InvalidArgument
from gradwell._messages import Decoder


class Message(NamedTuple):
    offset: int
    value: bytes
    time: float | None = None
    """In seconds since 1970. Only the lag that is shown depends on it."""


class Log(abc.ABC):
    """A source of messages for `Client.dataset`. `gradwell.Kafka` is one, and you can write others.

    >>> class Events(gw.Log):
    ...     name = "events"
    ...     def offsets(self):
    ...         return {0: range(len(events))}
    ...     def read(self, partition, offsets):
    ...         return [gw.Message(i, events[i]) for i in offsets]

    A log has partitions, and each message has an offset in one. Offsets rise, and may have gaps.
    Gradwell keeps track of which are trained. A method that raises OSError, such as a
    ConnectionError or a TimeoutError, is tried again for as long as it takes.
    """

    name: str
    """Tells this log from others. It is stored and shown, so it must hold no secret."""
    skip_expired = False
    """Sets offsets aside that expired before they were trained, in place of raising DataLoss."""
    _counts_from_zero = False

    @abc.abstractmethod
    def offsets(self) -> Mapping[int, range]:
        """What each partition holds now. No message may later appear before a range's end."""

    @abc.abstractmethod
    def read(self, partition: int, offsets: range) -> Iterable[Message]:
        """Every message that it still has among those. Any that it leaves out is passed over."""

    def start(self) -> Mapping[int, int]:
        """Where a new stream starts. A partition that is left out starts at its first message."""
        return {}

    def note_trained(self, position: Mapping[int, int]) -> None:  # noqa: B027
        """For monitors. All before these offsets is trained, but a rewind may read it again."""

    def _read_all(self, ranges: Mapping[int, range]) -> Iterator[tuple[int, Message]]:
        for partition, offsets in ranges.items():
            for message in self.read(partition, offsets):
                yield partition, message


Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def _or_trouble(method: Callable[Arguments, Result]) -> Callable[Arguments, Result | str]:
    @functools.wraps(method)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result | str:
        try:
            return method(*arguments, **keywords)
        except OSError as error:
            return _printable(error)

    return call


def _printable(error: Exception) -> str:
    return (str(error) or type(error).__name__).encode(errors="replace").decode()


def _partition(number: object) -> int:
    return _arguments.whole("a log's partition", number, bits=31)


def _offset(number: object) -> int:
    return _arguments.whole("a log's offset", number, bits=63)


class LogCalls:
    """A log as the extension module calls it. Text in place of a result says why it is down."""

    def __init__(self, log: Log, decoder: Decoder | None) -> None:
        if not hasattr(log, "name"):
            raise InvalidArgument(f"the log {type(log).__name__} must have a name")
        self._log = log
        self._decoder = decoder
        self.name = _arguments.text("a log's name", log.name)
        self.skips_expired = _arguments.flag("skip_expired", log.skip_expired)
        self.counts_from_zero = log._counts_from_zero

    @_or_trouble
    def held(self) -> list[tuple[int, int, int]]:
        given = self._log.offsets()
        if not isinstance(given, Mapping) or not all(
            isinstance(each, range) and each.step == 1 for each in given.values()
        ):
            _arguments.refuse("a log's offsets()", "a dict with a range for each partition", given)
        return [
            (_partition(key), _offset(own.start), _offset(own.stop)) for key, own in given.items()
        ]

    @_or_trouble
    def start(self) -> list[tuple[int, int]]:
        return [(_partition(key), _offset(offset)) for key, offset in self._log.start().items()]

    @_or_trouble
    def read(
        self, ranges: Sequence[tuple[int, int, int]]
    ) -> list[tuple[int, int, bytes, float, str]]:
        messages = []
        for partition, message in self._log._read_all({key: range(*own) for key, *own in ranges}):
            if not isinstance(message, Message) or not isinstance(message.value, bytes):
                _arguments.refuse("what a log reads", "a gradwell.Message of bytes", message)
            offset, value, time = message
            offset = offset if type(offset) is int and offset >= 0 else _offset(offset)
            messages.append((partition, offset, value, float(time or 0), self._fault_of(value)))
        return messages

    @_or_trouble
    def note_trained(self, position: Sequence[tuple[int, int]]) -> None:
        self._log.note_trained(dict(position))

    def _fault_of(self, value: bytes) -> str:
        try:
            if self._decoder is not None:
                self._decoder.parse(value)
        except ValueError as error:
            return _printable(error)[:300]
        return ""
