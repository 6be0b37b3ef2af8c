"""Tokens, TLS and etcd's users, on every kind of port."""

import base64
import os
import signal
import socket
import struct
import subprocess
from pathlib import Path

import pytest
from clusters import PATIENCE, Cluster, Etcd, descendants, free_address, until
from web import answers, default_token, fetch

COUNTS = "counts from 1 to 1, total 1000"
JOB_ROUTES = [
    ("GET", "/api/agents"),
    *((method, "/api/jobs") for method in ["GET", "POST"]),
    *((method, "/api/jobs/a") for method in ["GET", "DELETE"]),
    ("POST", "/api/jobs/a/stop"),
    ("GET", "/api/jobs/a/logs"),
    *((m, f"/api/{own}uploads/{'0' * 64}") for m in ["GET", "PUT"] for own in ["", "own/"]),
    ("GET", "/api/own/logs/1?offset=0"),
]
STORE_ROUTES = [
    ("POST", f"/v3/{path}")
    for path in ["kv/range", "kv/txn", "watch", "lease/grant", "lease/keepalive", "lease/revoke"]
]


def without(*names):
    return {name: value for name, value in os.environ.items() if not name.startswith(names)}


def answer_to_hello(address, message):
    """All that a port says to a first frame, up to its closing."""
    frame = struct.pack("<4sIII48x", b"GRDW", 2, len(message), 0) + message
    host, port = address.split(":")
    with socket.create_connection((host, port), PATIENCE) as connection:
        connection.sendall(frame.ljust(-(-len(frame) // 64) * 64, b"\0"))
        return b"".join(iter(lambda: connection.recv(4096), b""))


def test_every_port_and_route_but_the_probes_wants_the_token(gradwell, token, embedded):
    embedded.launch("run", "--", "sh", "-c", "echo up; sleep 1000").says("up")
    agent = embedded.agent()
    status = embedded.status()
    master, server = status["master"], status["servers"][0]
    store = embedded.address.replace("gradwell", "http")
    daemons = [master["http"], server["http"], agent.url]

    disguised = [("GET", "/healthz/../api"), ("GET", "/../api/status")]
    for url in [*daemons, store]:
        for method, path in [*JOB_ROUTES, *STORE_ROUTES, ("GET", "/metrics"), *disguised]:
            for wrong in [None, "", "x", token[:-1], token + "x"]:
                assert fetch(url + path, method, "{}", wrong)[0] == 401, (url, path, wrong)
    for url in daemons:
        assert (
            fetch(url + "/healthz", token=None)
            == fetch(url + "/readyz", token=None)
            == (200, "ok\n")
        )
        assert fetch(url + "/nothing", token=token)[0] == 404
    assert fetch(agent.url + "/api/jobs", token=token) == (200, [])

    # Field 6 of a Hello says who is calling. Its pass is field 7, and a TrainerHello's is field 9.
    for peer in [b"", b"\x30\x01", b"\x30\x02"]:
        assert b"token is missing" in answer_to_hello(server["address"], peer)
        assert b"token is wrong" in answer_to_hello(server["address"], peer + b"\x3a\x01x")
    assert b"token is missing" in answer_to_hello(master["address"], b"")
    assert b"token is wrong" in answer_to_hello(master["address"], b"\x4a\x01x")

    for name in ["status", "server", "master", "checkpoint"]:
        for environment in [without("GRADWELL_TOKEN"), {**os.environ, "GRADWELL_TOKEN": "x"}]:
            result = gradwell.run(name, "--cluster", embedded.address, status=1, env=environment)
            assert "the token is" in result.stderr
    assert COUNTS in embedded.trainer().ends()


def test_the_token_is_in_no_log_command_line_or_key(gradwell, token, etcd, on_etcd):
    agent = on_etcd.agent("--log-level=debug")
    job = on_etcd.job("submit", "--id=a", "--log-level=debug", "sh", "-c", "echo up; sleep 1000")
    job.says("[trainer 0] up")
    refused = on_etcd.job("submit", f"--env=COPY={token}", "true").ends(2)
    assert "must not hold the token" in refused
    stranger = Cluster(gradwell, on_etcd.job_status("a")["cluster"])
    stranger.until(lambda status: status["healthy"])
    for environment in [without("GRADWELL_TOKEN"), {**os.environ, "GRADWELL_TOKEN": "x"}]:
        for role in ["server", "master"]:
            daemon = stranger.command(role, "--cluster", stranger.address, env=environment)
            assert "the token is" in daemon.ends(1)

    everything = {"key": "AA==", "range_end": "AA=="}
    keys = fetch(f"http://{etcd.endpoint}/v3/kv/range", "POST", everything)[1]["kvs"]
    texts = [base64.b64decode(key[part]) for key in keys for part in ["key", "value"]]
    texts += [Path(f"/proc/{pid}/cmdline").read_bytes() for pid in descendants(agent.pid)]
    texts += [path.read_bytes() for path in gradwell.directory.rglob("*log")]
    assert any(b"sleep 1000" in text for text in texts)
    assert not any(token.encode() in text for text in texts)


def test_a_daemon_with_a_token_does_not_join_those_with_none(on_etcd):
    on_etcd.master(1, "--insecure").says("leading")
    environment = {**os.environ, "GRADWELL_TOKEN": "x"}
    for role in ["server", "master"]:
        daemon = on_etcd.command(role, "--cluster", on_etcd.address, env=environment)
        assert "its daemons have no token" in daemon.ends(1)


def test_jobs_find_certificates_at_relative_paths(tls, token, on_etcd, monkeypatch):
    monkeypatch.setenv("GRADWELL_TLS_CA", "secrets/ca.crt")
    url = on_etcd.agent().url
    assert COUNTS in on_etcd.job("submit", on_etcd.counter).ends()
    assert fetch(url + "/api/jobs", token=token, secrets=tls, Host="gradwell:1")[0] == 200


def test_an_agent_has_a_token_even_if_told_to_be_insecure(on_etcd):
    agent = on_etcd.agent("--insecure")
    token = default_token()
    assert token not in agent.log
    assert fetch(agent.url + "/api/jobs", token=None)[0] == 401
    assert fetch(agent.url + "/api/jobs", token=token)[0] == 200
    on_etcd.job("list").ends()
    on_etcd.job("list", "--insecure").ends()

    other = on_etcd.agent("--token-file=other")
    assert f"{agent.url} has another token" in other.says("another token")
    other.send(signal.SIGTERM)
    other.ends(143)
    agent.kill()
    assert fetch(on_etcd.agent().url + "/api/jobs", token=token)[0] == 200


def test_writing_to_the_store_does_not_run_a_command(gradwell, token, etcd, on_etcd):
    agent = on_etcd.agent()
    on_etcd.job("submit", "--id=a", "--hosts=2", "--no-wait", "touch", "honest").ends()
    store = f"http://{etcd.endpoint}/v3/kv"
    keys = fetch(f"{store}/range", "POST", {"key": "AA==", "range_end": "AA=="})[1]["kvs"]
    [key] = [key for key in keys if base64.b64decode(key["key"]).endswith(b"jobs/a")]
    forged = base64.b64decode(key["value"]).replace(b'"hosts":2', b'"hosts":1')
    fetch(f"{store}/put", "POST", {"key": key["key"], "value": base64.b64encode(forged).decode()})
    agent.says("not signed")
    assert fetch(agent.url + "/api/jobs", token=token) == (200, [])


def test_foreign_hosts_and_origins_are_refused(token, embedded):
    embedded.launch("run", "--", "sh", "-c", "echo up; sleep 1000").says("up")
    url = embedded.agent("--allow-hosts=jobs.example").url
    store = embedded.address.replace("gradwell", "http")
    for target in [url + "/api/jobs", url + "/healthz", store + "/v3/kv/range"]:
        for host in ["evil.example", "127.0.0.1.evil.example:80", "10.9.8.7", "localhost.evil", ""]:
            assert fetch(target, token=token, Host=host)[0] == 403, host
        for origin in ["http://evil.example", "null", "http://127.0.0.1:1"]:
            assert fetch(target, token=token, Origin=origin)[0] == 403, origin
    for host in ["localhost:80", "[::1]:80", "JOBS.example"]:
        assert fetch(url + "/api/jobs", token=token, Host=host, Origin=f"http://{host}")[0] == 200


def test_tls_refuses_whoever_lacks_it_and_says_why(gradwell, tls, token, embedded):
    embedded.launch("run", "--servers=2", "--", "sh", "-c", "echo up; sleep 1000").says("up")
    assert COUNTS in embedded.trainer().ends()
    status = embedded.status()
    url = status["servers"][0]["http"]
    assert fetch(url + "/readyz", secrets=tls)[0] == 200
    plain = url.replace("https", "http")
    assert fetch(plain + "/healthz")[0] == 200
    assert fetch(plain + "/", token=token)[0] == 403
    for daemon in [status["master"], status["servers"][0]]:
        assert b"TLS is required" in answer_to_hello(daemon["address"], b"")

    def refusal(*flags, environment=None):
        command = ["status", "--cluster", embedded.address, *flags]
        return gradwell.run(*command, status=1, env=environment).stderr

    other = gradwell.directory / "other"
    subprocess.run([Path(__file__).parents[2] / "deploy/make-secrets", other], check=True)
    stranger = [f"--tls-cert={other}/gradwell.crt", f"--tls-key={other}/gradwell.key"]
    assert "TLS is required" in refusal(environment=without("GRADWELL_TLS"))
    assert "is not trusted" in refusal(f"--tls-ca={other}/ca.crt")
    assert "hostname mismatch" in refusal("--tls-name=another")
    assert "IP address mismatch" in refusal(environment=without("GRADWELL_TLS_NAME"))
    assert "wants a TLS certificate" in refusal(*stranger)
    assert "wants a TLS" in refusal(environment=without("GRADWELL_TLS_CERT", "GRADWELL_TLS_KEY"))

    assert "other/gradwell.key as" in gradwell.refuse("server", stranger[1])
    assert "as a certificate" in gradwell.refuse("server", f"--tls-cert={other}/token")
    listen = free_address()
    embedded.command("run", "--listen", listen, "sleep", "1000", env=without("GRADWELL_TLS"))
    assert (
        "refused TLS" in gradwell.run("status", f"--cluster=gradwell://{listen}", status=1).stderr
    )


def test_etcd_with_tls_and_a_password(gradwell, tls, monkeypatch):
    etcd = Etcd(gradwell, secrets=tls).start(flags=["--bcrypt-cost=4"])
    url = f"https://{etcd.endpoint}"
    until(lambda: answers(url + "/health", secrets=tls))

    def administer(path, **body):
        assert fetch(f"{url}/v3/auth/{path}", "POST", body, secrets=tls, **login)[0] == 200

    login = {}
    first, end = (base64.b64encode(b"/gradwell/test" + each).decode() for each in [b"/", b"0"])
    for name in ["root", "trainer"]:
        administer("user/add", name=name, password=f"{name}'s password")
        administer("role/add", name=name)
        administer("user/grant", user=name, role=name)
    administer("role/grant", name="trainer", perm={"permType": 2, "key": first, "range_end": end})
    administer("enable")

    def refusal(*flags, name="test"):
        return gradwell.run("status", "--cluster", etcd.address(name), *flags, status=1).stderr

    assert "is not trusted" in refusal()
    for name, value in etcd.client_variables().items():
        monkeypatch.setenv(name, value)
    assert "check --etcd-user" in refusal()
    monkeypatch.setenv("GRADWELL_ETCD_USER", "trainer")
    monkeypatch.setenv("GRADWELL_ETCD_PASSWORD", "trainer's password")
    assert "authentication failed" in refusal("--etcd-password-file", gradwell.write("guess", "x"))
    assert "permission denied" in refusal(name="another")

    # One member that cannot be trusted does not stand in the way of the next.
    impostor = gradwell.start("server").stdout.readline().strip()
    gradwell.run("status", f"--cluster=etcds://{impostor},{etcd.endpoint}/test")

    cluster = Cluster(gradwell, etcd.address())
    run = cluster.launch("run", "--servers=2", "--", cluster.counter, "rows=20000", "pace=20")
    cluster.await_batches(10)
    # Setting a password ends every login of that user, as five minutes would.
    root = {"name": "root", "password": "root's password"}
    login["Authorization"] = fetch(url + "/v3/auth/authenticate", "POST", root, secrets=tls)[1][
        "token"
    ]
    administer("user/changepw", name="trainer", password="trainer's password")
    victim = cluster.pids("servers")[0]
    os.kill(victim, signal.SIGKILL)
    cluster.until(lambda s: s["healthy"] and victim not in [each["pid"] for each in s["servers"]])
    cluster.hurry()
    assert "counts from 1 to 1, total 20000" in run.ends()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["server", "--token-file=absent"], "absent"),
        (["server", "--token-file=spaced"], "no space"),
        (["server", "--token-file=empty"], "is empty"),
        (["server", "--tls-cert=spaced"], "--tls-ca"),
        (["server", "--tls-ca=spaced"], "authority"),
        (["status", "--cluster=etcd://u:spaced@h:1/a"], "no password"),
        (["status", "--cluster=etcd://127.0.0.1:1/a", "--etcd-ca=spaced"], "etcds://"),
        (["status", "--cluster=etcd://127.0.0.1:1/a", "--etcd-user=u"], "go together"),
    ],
)
def test_bad_credentials_are_named(gradwell, arguments, message):
    gradwell.write("spaced", "two words")
    gradwell.write("empty", "\n")
    refusal = gradwell.refuse(*arguments)
    assert message in refusal
    assert "two words" not in refusal
