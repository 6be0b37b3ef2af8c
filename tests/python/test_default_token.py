"""The token that a user's processes share when they are given none."""

import contextlib
import hmac
import os
import shutil
import socket
import stat
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from clusters import PATIENCE, Cluster, Etcd, Logged, free_address
from networks import HUB
from web import default_token, default_token_file, fetch

import gradwell as gw

NOBODY = 65534
WAIT = ["--", "sh", "-c", "echo up; sleep 1000"]
MISMATCH = "the cluster's is not this user's default one"


def start_cluster(request, gradwell, kind, *flags):
    """Returns its address once it can be used."""
    if kind == "fixed":
        return "static://" + gradwell.start("server", *flags).stdout.readline().strip()
    cluster = request.getfixturevalue(kind)
    if kind == "embedded":
        cluster.launch("run", *flags, *WAIT).says("] up")
    else:
        cluster.master(1, *flags)
        cluster.server(*flags)
        cluster.until(lambda status: status["healthy"])
    return cluster.address


def total(address, **options):
    client = gw.connect(address, timeout=PATIENCE, **options)
    return client.tensor("w", np.ones(3, "float32")).pull().sum()


def printed_link(gradwell, address):
    lines = gradwell.run("status", "--cluster", address).stdout.splitlines()
    return next(line.split()[-1] for line in lines if line.startswith("dashboard"))


@pytest.fixture
def open_directory():
    """Like /tmp, every user can reach it and write to it."""
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        os.chmod(directory, 0o1777)
        yield Path(directory)


@pytest.fixture
def as_nobody(gradwell, open_directory):
    """Makes a command line that runs Gradwell as another user, who has a home."""
    executable = shutil.copy(gradwell.executable, open_directory)
    become = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    if subprocess.run([*become, "true"], capture_output=True).returncode != 0:
        pytest.skip("only root can act as another user")
    home = ["env", f"--chdir={open_directory}", "-u", "XDG_CONFIG_HOME", f"HOME={open_directory}"]
    return lambda *arguments: [*become, *home, executable, *arguments]


@pytest.mark.parametrize("kind", ["embedded", "on_etcd", "fixed"])
def test_the_user_gets_in_with_no_flags_and_another_user_does_not(
    request, gradwell, as_nobody, open_directory, shop, kind
):
    address = start_cluster(request, gradwell, kind)
    assert total(address) == 3
    assert stat.S_IMODE(default_token_file().stat().st_mode) == 0o600

    shutil.copy(gradwell.directory / gradwell.write("shop.csv", shop), open_directory)
    commands = [["train", "shop.csv"]]
    commands += [["server"], ["master"], ["checkpoint"]] if kind != "fixed" else []
    # etcd's own credentials guard what is kept in it.
    commands += [["status"], ["scale", "--servers=2"]] if kind == "embedded" else []
    for command in commands:
        for flags in [[], ["--insecure"]]:
            stranger = Logged(gradwell, *as_nobody(*command, *flags, "--cluster", address))
            assert "the token is missing" in stranger.ends(1), command


def test_every_daemon_wants_it_but_for_the_probes(gradwell, embedded):
    launcher = embedded.launch("run", "--servers=2", "--checkpoint-dir=saved", *WAIT)
    launcher.says("] up")
    agent = embedded.agent()
    assert "counts from 1 to 1" in embedded.trainer().ends()
    for command in [["checkpoint"], ["scale", "--servers=1"], ["job", "list"]]:
        gradwell.run(*command, "--cluster", embedded.address)
    status = embedded.until(lambda status: status["activity"])
    for url in [status["master"]["http"], status["servers"][0]["http"], agent.url]:
        assert fetch(url + "/metrics", token=None)[0] == 401
        assert fetch(url + "/metrics", token=default_token())[0] == 200
        assert fetch(url + "/healthz", token=None)[0] == 200
    link = f"{status['master']['http']}/#token={default_token()}"
    assert launcher.says("the dashboard is at").split()[-1] == link
    assert printed_link(gradwell, embedded.address) == link


def test_a_jobs_cluster_has_it_and_its_log_does_not(on_etcd):
    on_etcd.agent("--log-level=debug")
    job = on_etcd.job("submit", "--id=a", *WAIT)
    job.says("] up")
    assert total(on_etcd.job_status("a")["cluster"]) == 3
    assert default_token() not in job.says("the dashboard is at")


def test_the_link_leaves_it_out_of_a_log_that_others_can_read(gradwell, open_directory):
    path = open_directory / "log"
    for mode, has_token in [(0o644, False), (0o600, True)]:
        with path.open("w") as log:
            path.chmod(mode)
            gradwell.run("run", "true", stderr=log)
        assert "the dashboard is at" in path.read_text()
        assert (default_token() in path.read_text()) == has_token
    in_batch_job = os.environ | {"SLURM_JOB_ID": "1"}
    assert default_token() not in gradwell.run("run", "true", env=in_batch_job).stderr


def test_processes_that_start_at_once_make_one(gradwell):
    servers = [gradwell.start("server", "--threads=1") for _ in range(8)]
    assert total("static://" + ",".join(each.stdout.readline().strip() for each in servers)) == 3
    assert os.listdir(default_token_file().parent) == ["cluster-token"]


def test_a_token_that_is_given_goes_first(request, gradwell):
    address = start_cluster(request, gradwell, "embedded", "--token-file", gradwell.write("t", "x"))
    assert total(address, token="x") == 3
    assert not default_token_file().exists()
    with pytest.raises(gw.PermissionDenied, match=f"{MISMATCH}, in {default_token_file()}"):
        total(address)
    assert "#" not in gradwell.run("status", "--cluster", address, "--token-file=t").stdout


@pytest.mark.parametrize("kind", ["embedded", "on_etcd", "fixed"])
def test_a_cluster_with_no_token_takes_clients_that_have_the_default(request, gradwell, kind):
    address = start_cluster(request, gradwell, kind, "--insecure")
    assert total(address) == 3
    if kind != "fixed":
        cluster = Cluster(gradwell, address)
        cluster.until(lambda status: status["activity"])
        assert "counts from 1 to 1" in cluster.trainer().ends()
        assert fetch(printed_link(gradwell, address), token=None)[0] == 200
        assert "#" not in printed_link(gradwell, address)
        assert "give --insecure" in cluster.server().ends(1)


def read_once(listener, answer):
    """Plays a daemon that gives `answer(challenge)`, and returns what it is sent next."""
    connection, _ = listener.accept()
    with connection:
        connection.settimeout(PATIENCE)
        challenge = connection.recv(4096)
        connection.sendall(answer(challenge))
        with contextlib.suppress(ConnectionResetError):
            return challenge, connection.recv(4096)
        return challenge, b""


@pytest.mark.parametrize("peer", ["has none", "has another", "forwards to the user's own"])
@pytest.mark.parametrize("caller", ["status", "job", "trainer"])
def test_it_is_not_sent_to_a_daemon_that_lacks_it(gradwell, caller, peer):
    own = gradwell.start("server").stdout.readline().strip().split(":")

    def answer(challenge):
        if peer != "forwards to the user's own":
            return b"!" + (b"-" if peer == "has none" else b"0") * 64
        with socket.create_connection(own, PATIENCE) as connection:
            connection.sendall(challenge)
            return connection.recv(65, socket.MSG_WAITALL)

    address = free_address()
    host, port = address.split(":")
    connect = f"import gradwell; gradwell.connect('static://{address}')"
    arguments = {
        "status": ["status", f"--cluster=gradwell://{address}"],
        "job": ["job", "list", f"--agent={address}"],
        # It has the token from its launcher, and not from the file.
        "trainer": ["run", "--max-restarts=0", "--", sys.executable, "-c", connect],
    }[caller]
    with socket.create_server((host, int(port))) as listener, ThreadPoolExecutor() as pool:
        listener.settimeout(PATIENCE)
        received = pool.submit(read_once, listener, answer)
        process = Logged(gradwell, gradwell.executable, *arguments)
        challenge, request = received.result()
    assert challenge.startswith(b"?")
    frames_pass = hmac.new(default_token().encode(), b"frames", "sha256").hexdigest()
    for secret in [default_token(), frames_pass]:
        assert secret.encode() not in challenge + request
    assert bool(request) == (peer == "has none")
    if not request:
        assert MISMATCH in process.ends(1)


def test_hosts_must_share_the_file_or_a_copy_of_it(gradwell, network):
    address = Etcd(gradwell, f"{HUB}:2379", network.hub).start().address()
    first = Cluster(gradwell, address, network.add_machine())
    second = Cluster(
        gradwell, address, [*network.add_machine(), f"XDG_CONFIG_HOME={gradwell.directory}/second"]
    )
    first.master(2)
    first.server()
    first.agent()
    first.until(lambda status: status["master"])
    for role in ["server", "master", "agent"]:
        refusal = second.command(role, "--cluster", address).ends(1)
        assert f"{MISMATCH}, in {gradwell.directory}/second/gradwell/cluster-token" in refusal
    assert MISMATCH in second.trainer().ends(1)

    shutil.copy(default_token_file(), gradwell.directory / "second/gradwell")
    second.server("--listen=[::]:7000")
    assert "counts from 1 to 1" in second.trainer().ends()


@pytest.mark.parametrize("home", [None, "/proc"], ids=["none", "read-only"])
def test_with_no_home_to_write_to_it_is_kept_in_a_temporary_directory(tmp_path, monkeypatch, home):
    monkeypatch.delenv("XDG_CONFIG_HOME")
    monkeypatch.setenv("HOME", home) if home else monkeypatch.delenv("HOME")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with gw.LocalCluster() as cluster:
        assert total(cluster.address) == 3
        url, token = cluster.dashboard.split("#token=")
        assert fetch(url, token=None)[0] == 401
    path = tmp_path / f"gradwell-{os.geteuid()}-cluster-token"
    assert path.read_text().strip() == token
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_with_nowhere_to_keep_it_a_daemon_does_not_start(gradwell, network):
    network.shell(network.hub, "mount -t tmpfs -o ro none /dev/shm")
    cluster = Cluster(gradwell, "", [*network.hub, "XDG_CONFIG_HOME=/proc", "TMPDIR=/proc"])
    assert "nowhere to keep a token" in cluster.command("server").ends(2)
    cluster.command("server", "--insecure").says("127.0.0.1:")


@pytest.mark.usefixtures("as_nobody")
def test_a_file_that_is_another_users_is_passed_over(gradwell, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    gradwell.run("run", "true")
    os.chown(default_token_file(), NOBODY, NOBODY)
    used = gradwell.run("run", "sh", "-c", "echo $GRADWELL_TOKEN").stdout.split()[-1]
    assert used == (tmp_path / "gradwell-0-cluster-token").read_text().strip() != default_token()


def test_a_file_that_others_can_read_is_refused(gradwell):
    gradwell.run("run", "true")
    default_token_file().chmod(0o644)
    assert f"access to the token in {default_token_file()}" in gradwell.refuse("server")
