"""Jobs, through `gradwell job` and through HTTP."""

import contextlib
import hashlib
import io
import json
import os
import signal
import socket
import tarfile
from pathlib import Path

import pytest
from clusters import Cluster, Etcd, Watched, descendants, paused, until
from networks import HUB
from test_agents import in_home
from test_replication import EXACT, JOB
from web import fetch

FOR_EVER = ["sh", "-c", "echo up; sleep 1000"]


@pytest.fixture
def fleet(token, on_etcd):
    """Two agents. `call` is the first one's HTTP API."""
    on_etcd.agents = [on_etcd.agent("--upload-limit=1M") for _ in range(2)]
    url = on_etcd.agents[0].url
    on_etcd.call = lambda method, path, body=None: fetch(f"{url}/api/{path}", method, body, token)
    return on_etcd


def test_a_job_outlives_a_whole_host(gradwell, network, tls, token, monkeypatch):
    etcd = Etcd(gradwell, f"{HUB}:2379", network.hub, tls).start()
    for name, value in etcd.client_variables().items():
        monkeypatch.setenv(name, value)
    user = Cluster(gradwell, etcd.address(), network.hub)
    agents = {}
    for name in ["east", "north", "west"]:
        address = network.next_address()
        agents[name] = address, Cluster(gradwell, etcd.address(), network.add_machine(name)).agent()
    (gradwell.directory / "code").mkdir()
    gradwell.write("code/train", 'cd && exec "$@"')
    flags = ["--id=a", "--servers=3", "--trainers=3", "--hosts=3", "--working-dir=code"]
    flags.append(f"--env=HOME={gradwell.directory}")
    job = user.job("submit", *flags, "sh", "train", user.counter, *JOB)
    user.await_batches(50)

    def hosts(role):
        return [each["host"] for each in user.job_status("a")["processes"] if each["role"] == role]

    cluster = Cluster(gradwell, user.job_status("a")["cluster"], network.hub)
    assert sorted(hosts("server")) == sorted(hosts("trainer")) == sorted(agents)
    [victim] = hosts("master")
    address, agent = agents[victim]
    network.unplug(address)  # First, so that nobody hears of its end.
    agent.kill()

    cluster.until(lambda s: s["healthy"] and victim not in [each["host"] for each in s["servers"]])
    assert victim not in hosts("master") + hosts("server") + hosts("trainer")
    user.await_batches(50)
    user.hurry()
    assert EXACT in job.ends()
    assert user.job_status("a")["state"] == "SUCCEEDED"


def test_a_job_runs_in_its_own_copy_of_the_working_directory(gradwell, fleet, monkeypatch):
    code = gradwell.directory / "code"
    (code / "deep/er").mkdir(parents=True)
    (code / "deep/er/naïve file").write_text("inside")
    (code / "deep/link").symlink_to("../deep/er")
    (code / "big.bin").write_bytes(bytes(2 << 20))
    script = "echo $GRADWELL_TRAINER_INDEX/$GRADWELL_TRAINER_COUNT $A $B $1 $(cat deep/link/*) >&2"
    (code / "go").write_text("#!/bin/sh\n" + script)
    (code / "go").chmod(0o700)
    monkeypatch.setenv("B", "mine")
    submit = ["job", "submit", "--cluster", fleet.address, "--working-dir=code", "--trainers=2"]
    assert "larger than the limit" in gradwell.refuse(*submit, "./go")

    submit += ["--exclude=./*.bin", "--env=A=1,2", "--env", "B", "--", "./go", "[x,y]"]
    first = gradwell.run(*submit)
    assert sorted(first.stdout.splitlines()) == [
        f"[trainer {i}] {i}/2 1,2 mine [x,y] inside" for i in "01"
    ]
    os.utime(code / "go", (0, 0))
    assert "uploading" in first.stderr
    assert "uploading" not in gradwell.run(*submit).stderr
    jobs = json.loads(fleet.job("list", "--json").ends())
    assert [job["state"] for job in jobs] == ["SUCCEEDED"] * 2
    assert len({p["agent"] for p in jobs[0]["processes"] if p["role"] == "trainer"}) == 2
    assert jobs[0]["cluster"] != jobs[1]["cluster"]
    assert sorted(fleet.job("logs", jobs[0]["id"]).ends()) == sorted(first.stdout)


def test_an_id_makes_a_submission_happen_once(gradwell, fleet):
    command = ["sh", "-c", f"echo ran | tee -a {gradwell.directory}/runs"]
    for submission in [fleet.job("submit", "--id=once", *command) for _ in range(3)]:
        assert "[trainer 0] ran" in submission.ends()
    assert fleet.call("POST", "jobs", {"id": "once", "command": command})[0] == 200
    assert "another job has the id" in fleet.job("submit", "--id=once", "true").ends(2)
    assert (gradwell.directory / "runs").read_text() == "ran\n"

    fleet.job("delete", "once").ends()
    assert "there is no job" in fleet.job("status", "once").ends(2)
    until(lambda: not list(gradwell.directory.glob("state/gradwell/*/jobs/*")))
    assert fleet.call("POST", "jobs", {"id": "once", "command": ["true"]})[0] == 201


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["--max-restarts=1", "sh", "-c", "exit 3"], "exited with status 3, and has reached"),
        (["no-such-program"], 'there is no program "no-such-program"'),
        (["--checkpoint-dir=/proc/nowhere", *FOR_EVER], "/proc/nowhere"),
        (
            ["--hosts=3", "--pending-timeout=0.5", "true"],
            "waiting for 3 hosts, and 2 have an agent",
        ),
    ],
)
def test_a_job_that_fails_says_why_and_leaves_no_process(fleet, arguments, reason):
    assert reason in fleet.job("submit", "--id=a", *arguments).ends(1)
    assert reason in fleet.job_status("a")["reason"]
    assert "FAILED" in fleet.job("status", "a").ends()
    assert not any(descendants(agent.pid) for agent in fleet.agents)


def test_a_job_is_pending_with_a_reason_until_it_can_start(fleet):
    job = fleet.job("submit", "--id=a", "--hosts=3", "echo", "at last")
    job.says("PENDING: waiting for 3 hosts")
    assert "stop it first" in fleet.job("delete", "a").ends(2)
    fleet.agent()
    assert "[trainer 0] at last" in job.ends()


def test_stop_sends_sigterm_and_then_sigkill(gradwell, fleet):
    script = "trap 'echo warned' TERM; echo up $$; while :; do sleep 1000 & wait; done"
    job = fleet.job("submit", "--id=a", "--grace=1h", "sh", "-c", script)
    shell = Watched(gradwell, [int(job.says("] up").split()[-1])])
    until(lambda: fleet.job_status("a")["state"] == "RUNNING")
    fleet.job("stop", "--no-wait", "a").ends()
    job.says("] warned")
    assert fleet.job_status("a")["ending"]
    assert "STOPPED" in fleet.job("stop", "--grace=0", "a").ends()
    job.ends(143)
    shell.await_end()


def test_a_stopped_job_leaves_a_checkpoint_that_the_next_resumes(gradwell, fleet):
    flags = ["--checkpoint-dir=saved", f"--env=HOME={gradwell.directory}", *in_home(fleet), *JOB]
    fleet.job("submit", "--id=a", "--no-wait", *flags).ends()
    fleet.await_batches(100)
    fleet.job("stop", "a").ends()
    fleet.hurry()
    assert EXACT in fleet.job("submit", "--servers=2", *flags).ends()
    assert fleet.batches() < 2000 + 100


def test_a_rewind_after_the_last_trainer_fails_the_job(gradwell, fleet):
    os.mkfifo(gradwell.directory / "go")
    script = f"read line < {gradwell.directory}/go"
    flags = ["--id=a", "--servers=1", "--checkpoint-dir=saved"]
    job = fleet.job("submit", *flags, "sh", "-c", script)
    job.says("has the cluster")
    cluster = Cluster(gradwell, fleet.job_status("a")["cluster"])
    trainer = cluster.trainer(*JOB)
    cluster.await_batches(10)
    trainer.kill()
    status = cluster.status()
    with paused(status["master"]["pid"]):
        os.kill(status["servers"][0]["pid"], signal.SIGKILL)
        gradwell.write("go", "\n")
        until(lambda: fleet.job_status("a")["ending"])
    assert "after its trainers had ended" in job.ends(1)


def test_a_launcher_that_comes_after_the_end_still_sees_what_was_given_up(gradwell, fleet):
    counter = f"{fleet.counter} rows=40 batch=10 per_task=1 poison=0"
    script = (
        f"cd; test -e done && exit; for i in 1 2 3 4; do {counter}; done; touch done; sleep 1000"
    )
    job = fleet.job("submit", f"--env=HOME={gradwell.directory}", "sh", "-c", script)
    until((gradwell.directory / "done").exists)
    for pid in [pid for agent in fleet.agents for pid in descendants(agent.pid)]:
        with contextlib.suppress(FileNotFoundError):
            if Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")[1:2] == [b"run"]:
                os.kill(pid, signal.SIGKILL)
    assert "1 batch was given up" in job.ends(1)


def test_the_last_agent_saves_its_jobs_and_another_token_deletes_nothing(gradwell, token, on_etcd):
    agent = on_etcd.agent()
    flags = ["--checkpoint-dir=saved", f"--env=HOME={gradwell.directory}", *in_home(on_etcd), *JOB]
    on_etcd.job("submit", "--id=a", "--no-wait", *flags).ends()
    on_etcd.await_batches(100)
    agent.send(signal.SIGTERM)
    assert "wrote" in agent.ends(143)

    stranger = on_etcd.agent("--token-file=other")
    stranger.says("not signed")
    assert on_etcd.job("submit", "--token-file=other", "true").ends()
    stranger.kill()
    assert len(list(gradwell.directory.glob("state/gradwell/*/jobs/*/work"))) == 2

    on_etcd.hurry()
    on_etcd.agent()
    assert EXACT in on_etcd.job("logs", "--follow", "a").ends()
    assert on_etcd.batches() < 2000 + 100


def test_a_client_that_leaves_halfway_submits_nothing(fleet, token):
    host, port = fleet.agents[0].url.removeprefix("http://").split(":")
    body = json.dumps({"id": "a", "command": ["true"]})
    head = f"POST /api/jobs HTTP/1.1\r\nHost: {host}\r\nAuthorization: Bearer {token}\r\n"
    request = f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode()
    for sent in [request[:20], request[:-1]]:
        with socket.create_connection((host, port)) as connection:
            connection.sendall(sent)
    assert fleet.call("GET", "jobs") == (200, [])
    with socket.create_connection((host, port)) as connection:
        connection.sendall(request)
    until(lambda: fleet.call("GET", "jobs/a")[1].get("state") == "SUCCEEDED")


def test_bad_requests_are_named_and_change_nothing(fleet):
    for body, message in [
        ("[", "not a JSON object"),
        ("[" * 100_000, "nested"),
        ({}, "command"),
        ({"command": "true"}, "list of strings"),
        ({"command": ["a\0b"]}, "command"),
        ({"command": ["true"], "trainer": 2}, 'no field "trainer"'),
        ({"command": ["true"], "trainers": -1}, "trainers must be"),
        ({"command": ["true"], "servers": 1.5}, "servers must be"),
        ({"command": ["true"], "servers": 1, "replicas": 2}, "replicas must be"),
        ({"command": ["true"], "id": "../a"}, "not a job's id"),
        ({"command": ["true"], "env": {"GRADWELL_TOKEN": "x"}}, "comes from the agent"),
        ({"command": ["true"], "upload": "../id"}, "SHA-256"),
        ({"command": ["true"], "upload": "0" * 64}, "no agent has the upload"),
        ({"command": ["true"], "checkpoint_dir": "here"}, "absolute"),
    ]:
        status, answer = fleet.call("POST", "jobs", body)
        assert (status, message in answer["error"]) == (400, True), answer
    assert fleet.call("POST", "jobs", " " * (1 << 20))[0] == 413
    assert fleet.call("PUT", "jobs")[0] == 405
    assert fleet.call("POST", "jobs/a/stop")[0] == 404
    assert fleet.call("GET", "jobs") == (200, [])


def test_no_entry_of_an_upload_leaves_its_directory(gradwell, fleet):
    def put(*entries):
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w") as tar:
            for name, kind, target in entries:
                entry = tarfile.TarInfo(name)
                entry.type, entry.linkname = kind, target
                tar.addfile(entry)
        digest = hashlib.sha256(buffer.getvalue()).hexdigest()
        return fleet.call("PUT", f"uploads/{digest}", buffer.getvalue())[0]

    file, link = tarfile.REGTYPE, tarfile.SYMTYPE
    for entries in [
        [("../out", file, "")],
        [("a/../../out", file, "")],
        [(f"{gradwell.directory}/out", file, "")],
        [("a", link, "..")],
        [("a", link, str(gradwell.directory))],
        [("a", link, "."), ("a/b", link, "..")],
        [("d/a", link, ".."), ("d/b", link, "a/..")],
        [("a", link, "b"), ("a", file, "")],
        [("a", tarfile.LNKTYPE, "../out")],
        [("a", tarfile.FIFOTYPE, "")],
    ]:
        assert put(*entries) == 400, entries
    assert fleet.call("PUT", f"uploads/{'0' * 64}", b"other bytes")[0] == 400
    assert fleet.call("PUT", f"uploads/{'0' * 64}", iter([bytes(1 << 19)] * 3))[0] == 413
    assert not list(gradwell.directory.glob("state/gradwell/*/uploads/*"))
    assert put(("./d/é", file, ""), ("e/a", link, "../d/é")) == 200
    assert len(list(gradwell.directory.glob("state/gradwell/*/uploads/*"))) == 2
