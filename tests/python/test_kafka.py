"""gw.Kafka, against librdkafka's mock cluster."""

import ctypes
import subprocess
from datetime import UTC, datetime

import confluent_kafka
import pytest
from clusters import Cluster, free_address, until
from days import count
from streams import JSON, Counter, events

import gradwell as gw

SECRET = "a-password-that-must-not-leak"


def test_every_message_counts_once_and_the_group_hears_of_it(cluster, kafka):
    kafka.create("clicks", 3)
    kafka.send("clicks", events(range(3000)))
    with Counter(cluster.address, gw.Kafka(kafka.servers, "clicks"), 64, **JSON) as counter:
        counter.await_counts([1] * 3000)
        kafka.send("clicks", [None, *events([3000]), None], partition=1)
        counter.await_counts([1] * 3001)
        until(lambda: sum(kafka.committed("clicks", "gradwell-clicks", 3)) == 3003)


def test_the_groups_offsets_are_not_read(cluster, kafka):
    kafka.create("clicks", 1)
    kafka.send("clicks", events(range(10)))
    other = confluent_kafka.Consumer(kafka.settings | {"group.id": "mine"})
    other.commit(offsets=[confluent_kafka.TopicPartition("clicks", 0, 7)], asynchronous=False)
    other.close()
    with Counter(
        cluster.address, gw.Kafka(kafka.servers, "clicks", group="mine"), **JSON
    ) as counter:
        counter.await_counts([1] * 10)


@pytest.mark.parametrize("start", ["latest", datetime(2100, 1, 1, tzinfo=UTC)])
def test_a_later_start(cluster, kafka, start):
    kafka.create("clicks", 2)
    kafka.send("clicks", events(range(10)))
    with Counter(
        cluster.address, gw.Kafka(kafka.servers, "clicks", start=start), **JSON
    ) as counter:
        kafka.send("clicks", events(range(10, 15)))
        counter.await_counts([0] * 10 + [1] * 5)


def test_a_start_at_a_time(cluster, kafka, monkeypatch):
    """The mock cluster has no index of times, so this test answers for it."""

    class Consumer(confluent_kafka.Consumer):
        def offsets_for_times(self, asked, timeout):
            if asked[0].offset < 0:
                return super().offsets_for_times(asked, timeout=timeout)
            return [confluent_kafka.TopicPartition("clicks", 0, asked[0].offset - 10**12)]

    monkeypatch.setattr(confluent_kafka, "Consumer", Consumer)
    kafka.create("clicks", 1)
    kafka.send("clicks", events(range(10)))
    source = gw.Kafka(kafka.servers, "clicks", start=datetime.fromtimestamp(10**9 + 0.006, UTC))
    with Counter(cluster.address, source, **JSON) as counter:
        counter.await_counts([0] * 6 + [1] * 4)


def test_the_markers_of_transactions_are_gaps(cluster, kafka):
    kafka.create("clicks", 1)
    producer = confluent_kafka.Producer(kafka.settings | {"transactional.id": "t"})
    producer.init_transactions()
    # The mock cluster writes its markers without a checksum.
    source = gw.Kafka(kafka.servers, "clicks", config={"check.crcs": False})
    with Counter(cluster.address, source, **JSON) as counter:
        for n in range(3):
            producer.begin_transaction()
            producer.produce("clicks", events([n])[0])
            producer.commit_transaction()
            counter.await_counts([1] * (n + 1))
        until(lambda: kafka.committed("clicks", "gradwell-clicks", 1) == [6])


def test_a_broker_that_is_down_is_waited_for(gradwell, cluster, kafka):
    kafka.create("clicks", 2)
    with Counter(cluster.address, gw.Kafka(kafka.servers, "clicks"), **JSON) as counter:
        kafka.call("broker_set_down", 1)
        Cluster(gradwell, cluster.address).until(
            lambda status: "Kafka topic" in str(status["verdict"])
        )
        kafka.call("broker_set_up", 1)
        kafka.send("clicks", events(range(20)))
        counter.await_counts([1] * 20)


def test_expired_offsets_are_named(client, kafka):
    def open_stream():
        return client.dataset("d", gw.Kafka(kafka.servers, "clicks"), 8, shuffle=False, **JSON)

    kafka.create("clicks", 1)
    for n in range(24):
        kafka.send("clicks", events([n]))
    next(iter(open_stream()))
    kafka.call("partition_delete_records", "clicks", 0, ctypes.c_int64(5))
    with pytest.raises(gw.DataLoss, match="offsets 0 to 4 of partition 0 of Kafka topic clicks"):
        count(client, open_stream())


def test_what_is_refused(cluster, kafka):
    client = gw.connect(cluster.address, timeout=1)
    for topic, code, error, words in [
        ("missing", 3, gw.InvalidArgument, "there is no Kafka topic missing"),
        ("private", 29, gw.PermissionDenied, "authorization"),
    ]:
        kafka.call("topic_set_error", topic, code)
        with pytest.raises(error, match=words):
            client.dataset("d", gw.Kafka(kafka.servers, topic))
    with pytest.raises(gw.Timeout, match="Connection refused"):
        client.dataset("d", gw.Kafka(free_address(), "clicks"))
    with pytest.raises(gw.InvalidArgument, match=r"no\.such"):
        client.dataset("d", gw.Kafka(kafka.servers, "clicks", config={"no.such": 1}))
    for options in {"start": "now"}, {"config": {"auto.offset.reset": "latest"}}:
        with pytest.raises(gw.InvalidArgument):
            gw.Kafka(kafka.servers, "clicks", **options)


def test_security_settings_stay_out_of_the_store_and_the_logs(on_etcd, etcd, kafka, capfd):
    kafka.create("clicks", 1)
    kafka.send("clicks", events(range(8)))
    on_etcd.master(1, "--checkpoint-dir=checkpoints"), on_etcd.server()
    config = {"sasl.username": "me", "sasl.password": SECRET}
    source = gw.Kafka(kafka.servers, "clicks", config=config)
    with Counter(on_etcd.address, source, **JSON) as counter:
        counter.await_counts([1] * 8)
        counter.client.checkpoint()
        stored = subprocess.check_output(
            ["etcdctl", f"--endpoints={etcd.endpoint}", "get", "", "--prefix"]
        )
        wrong = gw.Kafka(kafka.servers, "t", config=config | {"security.protocol": SECRET})
        with pytest.raises(gw.InvalidArgument, match=r"security\.protocol") as refusal:
            counter.client.dataset("other", wrong)
    assert b"Kafka topic clicks" in stored
    files = [
        each
        for each in on_etcd.gradwell.directory.rglob("*")
        if each.is_file() and "etcd-data" not in str(each)
    ]
    assert not any(
        SECRET.encode() in each for each in [stored, *(file.read_bytes() for file in files)]
    )
    assert SECRET not in repr(source) + str(refusal.value) + "".join(capfd.readouterr())
