"""librdkafka's mock cluster, which speaks Kafka's protocol on loopback. It runs in this process."""

import contextlib
import ctypes
from pathlib import Path

import confluent_kafka


def _library():
    """The copy that confluent-kafka has loaded."""
    maps = Path("/proc/self/maps").read_text().split()
    library = ctypes.CDLL(next(word for word in maps if "librdkafka" in word))
    for name in "conf_new", "new", "mock_cluster_new":
        getattr(library, f"rd_kafka_{name}").restype = ctypes.c_void_p
    library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
    return library


class MockKafka(contextlib.AbstractContextManager):
    def __init__(self):
        self._library = library = _library()
        settings = ctypes.c_void_p(library.rd_kafka_conf_new())
        library.rd_kafka_conf_set(settings, b"log_level", b"0", None, 0)
        self._owner = ctypes.c_void_p(library.rd_kafka_new(0, settings, None, 0))
        self._cluster = ctypes.c_void_p(library.rd_kafka_mock_cluster_new(self._owner, 1))
        self.servers = library.rd_kafka_mock_cluster_bootstraps(self._cluster).decode()
        self.settings = {"bootstrap.servers": self.servers, "log_level": 0}
        self._producer = confluent_kafka.Producer(
            self.settings | {"linger.ms": 0, "enable.idempotence": True}
        )

    def __exit__(self, *_):
        del self._producer
        self._library.rd_kafka_mock_cluster_destroy(self._cluster)
        self._library.rd_kafka_destroy(self._owner)

    def call(self, name, *arguments):
        """A function of rdkafka_mock.h."""
        arguments = [each.encode() if isinstance(each, str) else each for each in arguments]
        return getattr(self._library, f"rd_kafka_mock_{name}")(self._cluster, *arguments)

    def create(self, topic, partitions):
        assert self.call("topic_create", topic, partitions, 1) == 0

    def send(self, topic, values, **options):
        for value in values:
            self._producer.produce(topic, value, **options)
        assert self._producer.flush(60) == 0

    def committed(self, topic, group, partitions):
        consumer = confluent_kafka.Consumer(self.settings | {"group.id": group})
        places = [confluent_kafka.TopicPartition(topic, each) for each in range(partitions)]
        with contextlib.closing(consumer):
            return [max(each.offset, 0) for each in consumer.committed(places, timeout=60)]
