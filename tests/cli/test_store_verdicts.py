"""What commands say of a store that is set up wrongly, and of clusters that only seem well."""

import os

import pytest
from clusters import Cluster, Etcd, Logged, paused
from etcd_operator import await_answer


def reasons(status):
    return "\n".join(status["verdict"]["reasons"])


@pytest.mark.parametrize("command", ["server", "status"])
def test_an_etcd_with_its_gateway_off_is_told_from_another_program(gradwell, command):
    etcd = Etcd(gradwell)
    client, peer = f"http://{etcd.endpoint}", f"http://{etcd.peer}"
    settings = {
        "listen-client-urls": client,
        "advertise-client-urls": client,
        "listen-peer-urls": peer,
        "initial-advertise-peer-urls": peer,
        "initial-cluster": f"default={peer}",
        "enable-grpc-gateway": "false",  # What etcd 3.4 assumes in a file, and later ones do not.
    }
    file = gradwell.write("etcd.yml", "".join(f"{k}: {v}\n" for k, v in settings.items()))
    executable = os.environ.get("GRADWELL_TEST_ETCD", "etcd")
    Logged(gradwell, executable, f"--config-file={file}").says("ready to serve client requests")
    message = gradwell.refuse(command, "--cluster", etcd.address())
    assert "enable-grpc-gateway: true" in message
    assert "is not etcd" not in message


@pytest.mark.parametrize(
    ("servers", "flags", "at_risk"),
    [
        (1, [], True),
        (2, ["--replicas=1"], True),
        (2, [], False),
        (1, ["--checkpoint-dir=c"], False),
    ],
)
def test_status_says_when_one_death_would_lose_the_model(
    gradwell, on_etcd, servers, flags, at_risk
):
    on_etcd.master(servers, *flags)
    for _ in range(servers):
        on_etcd.server()
    status = on_etcd.until(lambda s: s["healthy"] and s["verdict"]["level"] == "ok")
    assert status["only_one_copy"] is at_risk
    text = gradwell.run("status", "--cluster", on_etcd.address).stdout
    assert ("a server's death loses the model" in text) is at_risk


def test_a_master_that_is_listed_and_silent_is_not_healthy(on_etcd):
    master = on_etcd.command("master", "--cluster", on_etcd.address, "--lease=600")
    on_etcd.server()
    on_etcd.until(lambda status: status["verdict"]["level"] == "ok")
    with paused(master.pid):
        on_etcd.until(lambda s: s["verdict"]["headline"] == "No word from the master")


def test_a_master_that_is_elected_and_cannot_start_leading_is_named(gradwell):
    etcd = Etcd(gradwell).start(flags=["--max-request-bytes=2000"])
    cluster = Cluster(gradwell, etcd.address())
    cluster.master(1, "--checkpoint-dir=" + "/".join(["long" * 50] * 10)).says("too large")
    cluster.until(lambda status: "is elected, but is not leading" in reasons(status))


def test_a_master_whose_writes_are_refused_is_not_healthy(on_etcd, etcd):
    on_etcd.master()
    on_etcd.server()
    on_etcd.trainer("rows=100000", "pace=20")
    on_etcd.await_batches(1)
    etcd.process.kill()
    await_answer(etcd.start(flags=["--max-txn-ops=1"]))
    on_etcd.until(lambda status: "cannot write to the store" in reasons(status))


@pytest.mark.parametrize(
    ("place", "work"), [("init", "initialises parameters"), ("once", 'runs once("report  0")')]
)
def test_status_names_the_trainer_that_others_wait_for(gradwell, on_etcd, place, work):
    on_etcd.command("master", "--cluster", on_etcd.address, "--lease=600")
    on_etcd.server()
    on_etcd.until(lambda status: status["healthy"])
    trainer = on_etcd.trainer(f"stop={place}")
    trainer.says("stopping")
    [elected] = on_etcd.status()["elected"]
    assert (elected["pid"], elected["work"]) == (trainer.pid, work)
    assert work in gradwell.run("status", "--cluster", on_etcd.address).stdout
