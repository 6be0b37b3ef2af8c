"""A Kafka topic as a log, through confluent-kafka."""

import contextlib
import importlib.util
import re
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any, Literal

from gradwell import _arguments
from gradwell._errors import Error, InvalidArgument, PermissionDenied, Timeout, warn
from gradwell._log import Log, Message

_PATIENCE = 5.0  # Seconds. A stream then waits, and tries again.
_METADATA_LIFE = 2.0

# Exactly once rests on these. Expired offsets are found by comparing with the log's start.
_FIXED: dict[str, object] = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "earliest",
}
# A read is of messages that are there already, and ends soon after it starts.
_DEFAULTS: dict[str, object] = {
    "isolation.level": "read_committed",
    "fetch.wait.max.ms": 10,
    "fetch.queue.backoff.ms": 10,
    "queued.min.messages": 10_000,
    "check.crcs": True,
    "log_level": 2,
    "client.id": "gradwell",
}
_SECRET = re.compile(r"password|secret|token|jaas|\.pem|_key$|\.config$|passphrase")


class Kafka(Log):
    """One topic, as the source of a stream.

    >>> client.dataset("clicks", gw.Kafka("host:9092", "clicks"), format="json", columns=...)

    A new stream starts at the "earliest" message, after the "latest", or at a datetime. From then
    on its place is part of the model's state, and `start` is not used. `config` has librdkafka's
    settings, such as those for TLS and SASL, and never leaves this process. What is trained is
    committed to the consumer `group`, "gradwell-TOPIC" by default, which only monitors read.
    """

    _counts_from_zero = True

    def __init__(
        self,
        servers: str,
        topic: str,
        *,
        start: Literal["earliest", "latest"] | datetime = "earliest",
        config: Mapping[str, object] | None = None,
        group: str | None = None,
        skip_expired: bool = False,
    ) -> None:
        if importlib.util.find_spec("confluent_kafka") is None:
            raise Error("reading Kafka needs confluent-kafka: pip install 'gradwell[kafka]'")
        import confluent_kafka

        if not isinstance(start, datetime) and start not in ("earliest", "latest"):
            _arguments.refuse("start", '"earliest", "latest" or a datetime', start)
        if not isinstance(config, Mapping | None):
            raise InvalidArgument("config must be a dict of librdkafka's settings")
        given = dict(config or {})
        if taken := [key for key in given if key in _FIXED]:
            raise InvalidArgument(
                f"Gradwell keeps track of offsets, so config cannot set {taken[0]}"
            )
        if "@" in _arguments.text("servers", servers):
            raise InvalidArgument("servers takes HOST:PORT, and credentials go in config")
        self._kafka: Any = confluent_kafka
        self._topic = _arguments.text("topic", topic)
        self._start = start
        self.name = f"Kafka topic {topic}"
        self.skip_expired = _arguments.flag("skip_expired", skip_expired)
        self._config = {**_DEFAULTS, "group.id": f"gradwell-{topic}", **given, **_FIXED}
        self._config["bootstrap.servers"] = servers
        if group is not None:
            self._config["group.id"] = _arguments.text("group", group)
        self._lock = threading.RLock()
        self._consumer: Any = None
        self._errors: list[Any] = []  # The last few that librdkafka has reported by itself.
        self._partitions: list[int] = []
        self._listed_at = -_METADATA_LIFE

    def __repr__(self) -> str:
        return f"<gradwell.Kafka of {self._topic!r}>"

    def offsets(self) -> dict[int, range]:
        with self._talking() as consumer:
            if not self._partitions or time.monotonic() - self._listed_at > _METADATA_LIFE:
                self._list_partitions(consumer)
            # In this order, the start cannot have passed the end.
            firsts = self._look_up(consumer, self._kafka.OFFSET_BEGINNING)
            ends = self._look_up(consumer, self._kafka.OFFSET_END)
            return {key: range(min(firsts[key], end), end) for key, end in ends.items()}

    def start(self) -> dict[int, int]:
        with self._talking() as consumer:
            self._list_partitions(consumer, must_exist=True)
            if self._start == "earliest":
                return {}
            ends = self._look_up(consumer, self._kafka.OFFSET_END)
            if not isinstance(self._start, datetime):
                return ends
            found = self._look_up(consumer, max(round(self._start.timestamp() * 1000), 0))
            return {
                key: end if found[key] < 0 else min(found[key], end) for key, end in ends.items()
            }

    def read(self, partition: int, offsets: range) -> Iterable[Message]:
        return [message for _, message in self._read_all({partition: offsets})]

    def note_trained(self, position: Mapping[int, int]) -> None:
        with self._talking() as consumer:
            if position:
                consumer.commit(offsets=self._places(position), asynchronous=True)

    def _read_all(self, ranges: Mapping[int, range]) -> Iterator[tuple[int, Message]]:
        with self._talking() as consumer:
            consumer.assign(self._places({key: own.start for key, own in ranges.items()}))
            try:
                return iter(
                    self._consume(consumer, {key: own for key, own in ranges.items() if own})
                )
            finally:
                consumer.unassign()

    def _consume(self, consumer: Any, left: dict[int, range]) -> list[tuple[int, Message]]:
        """A range is over at its last offset, at a later one, or at the partition's end."""
        messages = []
        heard = time.monotonic()
        while left:
            if time.monotonic() - heard > _PATIENCE:
                raise self._trouble(f"no message comes from partition {min(left)}")
            wanted = min(sum(map(len, left.values())), 10_000)
            for event in consumer.consume(wanted, timeout=0.005):
                partition, offset, error = event.partition(), event.offset(), event.error()
                if error is not None and error.code() != self._kafka.KafkaError._PARTITION_EOF:
                    raise self._kafka.KafkaException(error)
                own = left.get(partition)
                if own is None or offset < own.start:
                    continue
                heard = time.monotonic()
                # One with no value only marks its key as deleted.
                if error is None and offset < own.stop and (value := event.value()) is not None:
                    milliseconds = max(event.timestamp()[1], 0)
                    messages.append((partition, Message(offset, value, milliseconds / 1000)))
                following = offset + (error is None)
                left[partition] = range(following, own.stop)
                if following >= own.stop:
                    del left[partition]
        return messages

    def _places(self, offsets: Mapping[int, int]) -> list[Any]:
        return [self._kafka.TopicPartition(self._topic, *each) for each in offsets.items()]

    def _list_partitions(self, consumer: Any, must_exist: bool = False) -> None:
        topic = consumer.list_topics(self._topic, timeout=_PATIENCE).topics[self._topic]
        if topic.error is not None:
            codes = self._kafka.KafkaError
            if must_exist and topic.error.code() in (
                codes.UNKNOWN_TOPIC_OR_PART,
                codes.TOPIC_EXCEPTION,
            ):
                raise InvalidArgument(f"there is no {self.name}")
            raise self._kafka.KafkaException(topic.error)
        self._partitions, self._listed_at = sorted(topic.partitions), time.monotonic()

    def _look_up(self, consumer: Any, when: int) -> dict[int, int]:
        asked = self._places(dict.fromkeys(self._partitions, when))
        found = consumer.offsets_for_times(asked, timeout=_PATIENCE)
        for each in found:
            if each.error is not None:
                raise self._kafka.KafkaException(each.error)
            if when < 0 and each.offset < 0:
                raise self._trouble(f"partition {each.partition} does not say where it ends")
        return {each.partition: each.offset for each in found}

    @contextlib.contextmanager
    def _talking(self) -> Iterator[Any]:
        with self._lock:
            if self._consumer is None:
                self._consumer = self._connect()
            try:
                self._consumer.poll(0)  # Runs the callbacks.
                yield self._consumer
                self._errors.clear()
            except self._kafka.KafkaException as exception:
                self._consumer.poll(0)
                self._errors.append(exception.args[0])
                raise self._trouble(exception.args[0].str()) from None

    def _connect(self) -> Any:
        errors = self._errors

        def note_error(error: Any) -> None:
            errors[:] = [*errors[-9:], error]

        callbacks = {"error_cb": note_error, "on_commit": _CommitWarning(self.name)}
        try:
            return self._kafka.Consumer(self._config | callbacks)
        except (self._kafka.KafkaException, TypeError, ValueError) as error:
            raise InvalidArgument(f"{self.name}: {self._without_secrets(str(error))}") from None

    def _trouble(self, words: str) -> Error:
        codes = self._kafka.KafkaError
        refusals = [codes._AUTHENTICATION, codes.SASL_AUTHENTICATION_FAILED]
        refusals += [codes.TOPIC_AUTHORIZATION_FAILED, codes.CLUSTER_AUTHORIZATION_FAILED]
        errors, self._errors[:] = list(self._errors), []
        refused = [each for each in errors if each.code() in refusals]
        causes = [each for each in refused or errors if each.code() != codes._ALL_BROKERS_DOWN]
        if causes and causes[0].str() != words:
            words += f" ({causes[0].str()})"
        kind = PermissionDenied if refused else Timeout
        return kind(f"{self.name}: {self._without_secrets(words)}")

    def _without_secrets(self, text: str) -> str:
        for key, value in self._config.items():
            if _SECRET.search(str(key)) and str(value):
                text = text.replace(str(value), "***")
        return text


class _CommitWarning:
    """Training does not depend on the group, so a commit that fails is only mentioned, once."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._has_warned = False

    def __call__(self, error: Any, _partitions: Any) -> None:
        if error is not None and not self._has_warned:
            self._has_warned = True
            warn(f"{self._name}: lag monitors will not see this stream's position: {error.str()}")
