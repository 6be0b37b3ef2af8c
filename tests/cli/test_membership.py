"""Servers and masters that are started one by one, on real etcd."""

import http.server
import itertools
import shutil
import signal
import subprocess
import threading

import pytest
from clusters import LEASE, Cluster, Etcd, free_address, paused

EXACT = "counts from 1 to 1, total 1000"


@pytest.mark.parametrize("last", ["etcd", "master", "server"])
def test_all_wait_for_whatever_starts_last_and_say_so(gradwell, last):
    etcd = Etcd(gradwell)
    cluster = Cluster(gradwell, etcd.address())
    starts = {"etcd": etcd.start, "master": cluster.master, "server": cluster.server}
    trainer = cluster.trainer()
    early = {name: start() for name, start in starts.items() if name != last}
    waiting, words = {
        "etcd": ([trainer, *early.values()], f"the store at {etcd.endpoint}"),
        "master": ([trainer, early.get("server")], "a master"),
        "server": ([trainer], "server 0"),
    }[last]
    for process in waiting:
        process.says(f"waiting for {words}")
    starts[last]()
    assert EXACT in trainer.ends()


def test_twenty_servers_race_for_eight_indexes(on_etcd):
    servers = {server.pid: server for server in (on_etcd.server() for _ in range(20))}
    on_etcd.until(lambda status: len(status["spares"]) == 20)
    on_etcd.master(8)
    status = on_etcd.until(lambda status: status["healthy"])
    assert [server["index"] for server in status["servers"]] == list(range(8))
    assert [server["shards"] for server in status["servers"]] == [16] * 8
    assert len(status["spares"]) == 12
    assert {each["pid"] for each in status["servers"] + status["spares"]} == set(servers)
    for spare in status["spares"]:
        servers[spare["pid"]].says("this server is a spare")


def test_two_clusters_share_one_etcd(gradwell, etcd):
    clusters = [Cluster(gradwell, etcd.address(name)) for name in ("a", "a.b")]
    for count, cluster in enumerate(clusters, 1):
        cluster.master(count)
        for _ in range(count):
            cluster.server()
    trainers = [cluster.trainer(f"passes={n}") for n, cluster in enumerate(clusters, 1)]
    for count, (cluster, trainer) in enumerate(zip(clusters, trainers, strict=True), 1):
        assert f"counts from {count} to {count}," in trainer.ends()
        assert len(cluster.status()["servers"]) == count


def test_sigterm_frees_an_index_at_once_and_touches_nothing_else(on_etcd):
    first = on_etcd.server("--lease=1h")
    on_etcd.master(2)
    first.says("serving as server 0 of 2")
    second = on_etcd.server()
    second.says("serving as server 1 of 2")
    first.send(signal.SIGTERM)
    first.ends(143)
    status = on_etcd.status()
    assert (status["healthy"], status["problems"][0]) == (False, "1 of 2 servers are up")
    assert [server["pid"] for server in status["servers"]] == [second.pid]
    on_etcd.server("--lease=1h").says("serving as server 0 of 2")


@pytest.mark.parametrize("same_port", [True, False])
def test_a_replacement_waits_out_the_lease_and_clients_find_it(on_etcd, same_port):
    on_etcd.master()
    port = free_address()
    old = on_etcd.server("--listen", port, "--lease=4")
    old.says("serving as")
    old.send(signal.SIGSTOP)
    trainer = on_etcd.trainer()
    on_etcd.until(lambda status: status["trainers"])
    old.kill()
    new = on_etcd.server("--listen", port if same_port else free_address())
    assert EXACT in trainer.ends()
    assert new.log.index("this server is a spare") < new.log.index("serving as server 0")


def test_a_replaced_master_wakes_changes_nothing_and_stands_by(on_etcd):
    old = on_etcd.master()
    old.says("leading")
    new = on_etcd.master(5)
    on_etcd.server()
    trainer = on_etcd.trainer("pace=50", "rows=100000", "batch=100")
    on_etcd.await_batches(10)
    with paused(old.pid):
        new.says("exists with --servers 1")
        on_etcd.hurry()
        assert "counts from 1 to 1, total 100000" in trainer.ends()
        before = on_etcd.status()["datasets"]
    old.says("another master has taken over")
    status = on_etcd.until(lambda status: status["standbys"])
    assert (status["master"]["pid"], status["standbys"][0]["pid"]) == (new.pid, old.pid)
    assert status["datasets"] == before
    new.send(signal.SIGTERM)
    on_etcd.until(lambda status: (status["master"] or {}).get("pid") == old.pid)
    on_etcd.trainer("rows=100000", "batch=100").ends()


def test_every_process_exits_when_the_store_is_wiped(on_etcd, etcd):
    processes = [on_etcd.master(), on_etcd.server(), on_etcd.trainer("pace=50", "rows=100000")]
    on_etcd.await_batches(1)
    etcd.process.kill()
    etcd.start(data="new-data")
    for process in processes:
        assert "was wiped" in process.ends(1)
    assert on_etcd.status()["problems"] == ["no master has started"]


@pytest.mark.parametrize("command", ["server", "master", "status"])
def test_an_endpoint_that_is_not_etcd_is_named(gradwell, command):
    web = http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler)
    threading.Thread(target=web.serve_forever, args=[0.01]).start()
    gradwell.cleanup.callback(web.server_close)
    gradwell.cleanup.callback(web.shutdown)
    endpoint = f"127.0.0.1:{web.server_port}"
    assert f"{endpoint} is not etcd" in gradwell.refuse(command, f"--cluster=etcd://{endpoint}/x")


@pytest.mark.parametrize("command", ["server", "master"])
def test_a_port_that_is_asked_for_and_taken_is_named(gradwell, embedded, command):
    taken = gradwell.start("server").stdout.readline().strip()
    flags = ["--cluster", embedded.address, "--listen", taken]
    assert taken in gradwell.run(command, *flags, status=1).stderr
    assert taken in gradwell.run("run", "--listen", taken, "--", "true", status=1).stderr


def test_a_daemon_advertises_the_address_that_reaches_the_store(gradwell, token):
    unshare = ["unshare", "--map-root-user", "--net"]
    cards = "ip link add name card1 type veth peer name card2"
    if not shutil.which("ip") or subprocess.run([*unshare, *cards.split()]).returncode != 0:
        pytest.skip("this user cannot make a network namespace with two cards")
    for net in "12":
        cards += f" && ip address add 10.{net}.0.1/24 dev card{net} && ip link set card{net} up"

    def advertised(store, *flags):
        server = [gradwell.executable, "server", f"--cluster=etcd://{store}:2379/x", *flags]
        command = [*unshare, "sh", "-c", f'{cards} && exec "$@"', "sh", *server]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            line = process.stdout.readline()
            process.kill()
        return line.split(":")[0]

    for net, flags in itertools.product("12", [[], ["--listen=0.0.0.0:0"]]):
        assert advertised(f"10.{net}.0.9", *flags) == f"10.{net}.0.1"
    for host in ["10.2.0.1", "192.0.2.7"]:
        assert advertised("10.1.0.9", f"--advertise={host}") == host


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["master"], "--cluster"),
        (["status", "--cluster=static://a:1"], "needs a store"),
        (["master", "--cluster=etcd://a:1"], "/NAME"),
        (["master", "--cluster=etcd://a:1/x", "--servers=9", "--shards=8"], "8 shards"),
        (["server", "--cluster=etcd://a:1/x", "--shards=8"], "flag of the master"),
        (["run", "--servers=1", "--replicas=2", "--", "true"], "at least 2 servers"),
        (["scale", "--cluster=etcd://a:1/x"], "--servers"),
        (["server", "--lease=soon"], "--lease"),
        (["server", "--advertise=a:1"], "no port"),
        (["run"], "COMMAND"),
        (["run", "--", "no-such-program"], "no-such-program"),
        (["run", "--cluster=static://a:1", "--servers=2", "--", "true"], "static://"),
        (["run", "--listen=0.0.0.0:0", "--", "true"], "--listen"),
    ],
)
def test_bad_usage(gradwell, arguments, words):
    assert words in gradwell.refuse(*arguments)


def test_status_names_a_store_that_does_not_answer(gradwell, embedded):
    result = gradwell.run("status", "--cluster", embedded.address, "--timeout=50ms", status=1)
    assert f"the store at {embedded.address.split('/')[-1]}" in result.stderr


def test_status_for_people(on_etcd):
    master, server = on_etcd.master(), on_etcd.server(f"--lease={LEASE}")
    on_etcd.trainer("passes=2").ends()
    lines = on_etcd.gradwell.run("status", "--cluster", on_etcd.address).stdout.splitlines()
    shown = {line[:10].strip(): line[11:] for line in lines}
    assert lines[0] == "health     Healthy, and training has ended"
    assert f"pid {master.pid} " in shown["master"]
    assert f"pid {server.pid} " in shown["server 0"]
    assert shown["dataset"] == '"numbers": pass 2 of 2, 25 of 25 tasks done, ended'
