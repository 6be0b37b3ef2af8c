"""What an operator does to a real etcd, with etcdctl where that is the tool."""

import base64
import itertools
import json
import subprocess
import time

from clusters import PATIENCE, Etcd, until
from web import answers, fetch

_numbers = itertools.count()


def etcdctl(etcd, *arguments):
    command = ["etcdctl", f"--endpoints={etcd.endpoint}", f"--command-timeout={PATIENCE}s"]
    return subprocess.run(
        [*command, *arguments], cwd=etcd.gradwell.directory, capture_output=True, check=True
    ).stdout


def await_answer(etcd):
    until(
        lambda: answers(f"http://{etcd.endpoint}/v3/kv/range", method="POST", body={"key": "AA=="})
    )
    return etcd


def put(etcd, key, value):
    """Returns whether etcd took it."""
    body = {
        "key": base64.b64encode(key.encode()).decode(),
        "value": base64.b64encode(value).decode(),
    }
    return fetch(f"http://{etcd.endpoint}/v3/kv/put", "POST", body)[0] == 200


def keys(etcd, prefix="/"):
    lines = etcdctl(etcd, "get", "--prefix", "--keys-only", prefix).decode().splitlines()
    return [line for line in lines if line]


def revision(etcd):
    return json.loads(etcdctl(etcd, "get", "/", "--write-out=json"))["header"]["revision"]


def fill(etcd):
    """Stands for weeks of history that was never compacted."""
    while put(etcd, "/filler", bytes(100_000)):
        pass
    until(lambda: b"NOSPACE" in etcdctl(etcd, "alarm", "list"))


def make_room(etcd):
    etcdctl(etcd, "compact", "--physical", str(revision(etcd)))
    etcdctl(etcd, "defrag", "--cluster")
    etcdctl(etcd, "alarm", "disarm")


def save_snapshot(etcd):
    name = f"snapshot-{next(_numbers)}"
    etcdctl(etcd, "snapshot", "save", name)
    return name


def restore(etcd, snapshot, past=0, compacted=False):
    """Replaces etcd by the snapshot. Its revision is first taken `past` one, as other users of it
    might do, or `etcdutl snapshot restore --bump-revision`."""
    # Backups follow the last write by a moment, and nothing outside their processes shows when.
    time.sleep(1)
    etcd.process.kill()
    data, peer = f"restored-{next(_numbers)}", f"http://{etcd.peer}"
    flags = [f"--initial-cluster=default={peer}", f"--initial-advertise-peer-urls={peer}"]
    etcdctl(etcd, "snapshot", "restore", snapshot, f"--data-dir={data}", *flags)
    if past:
        aside = Etcd(etcd.gradwell)
        aside.peer = etcd.peer
        await_answer(aside.start(data))
        for _ in range(past + 1 - revision(aside)):
            assert put(aside, "/another-user", b"")
        if compacted:
            etcdctl(aside, "compact", "--physical", str(revision(aside)))
        aside.process.kill()
    etcd.start(data)
