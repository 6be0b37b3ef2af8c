"""Counting jobs across checkpoints, crashes and rewinds, and what an operator sees of them."""

import json
import os
import random
import re
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from clusters import Cluster, Watched, descendants, free_address, tasks_done, until

EXACT = "counts from 2 to 2, total 20000"
# Its command sees a small, empty file system of its own at ./saved.
OWN_DISK = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=4m none saved && exec "$@"', "-"]


@pytest.fixture
def own_disk(gradwell):
    (gradwell.directory / "saved").mkdir()
    trial = subprocess.run([*OWN_DISK, "true"], cwd=gradwell.directory, capture_output=True)
    if trial.returncode != 0:
        pytest.skip("mount namespaces are not allowed here")
    return OWN_DISK


def count(cluster, *flags, report="end"):
    job = [cluster.counter, "rows=10000", "passes=2", "batch=10", "pace=10", f"report={report}"]
    return cluster.launch("run", "--trainers=2", "--checkpoint-dir=saved", *flags, "--", *job)


def checkpoint(cluster, *flags):
    done = cluster.gradwell.run("checkpoint", "--cluster", cluster.address, *flags)
    return Path(done.stdout.strip())


def anew(gradwell):
    return Cluster(gradwell, f"gradwell://{free_address()}")


def kill_everything(gradwell, run):
    processes = Watched(gradwell, descendants(run.pid))
    run.kill()
    processes.await_end()


@pytest.fixture
def two_checkpoints(gradwell, embedded):
    """From the middle of a job that was then killed. They share no file."""
    run = count(embedded, "--shards=4", "--keep-checkpoints=9")
    embedded.await_batches(200)
    older = checkpoint(embedded, "--full")
    embedded.await_batches(50)
    newer = checkpoint(embedded, "--full")
    kill_everything(gradwell, run)
    assert "../" not in (newer / "manifest.json").read_text()
    embedded.hurry()
    return older, newer


@pytest.mark.parametrize("store", ["embedded", "a new name", "the same name"])
def test_every_process_is_killed_and_the_job_starts_again_at_another_size(request, gradwell, store):
    chance = random.Random(store)
    sizes = [(2, 2), (3, 1), (1, 1), (4, 3)]
    run = None
    for life, (servers, replicas) in enumerate(sizes[:2] if store == "the same name" else sizes):
        if life > 0:
            kill_everything(gradwell, run)
        cluster = anew(gradwell)
        if store != "embedded":
            name = f"life{life}" if store == "a new name" else "one"
            cluster = Cluster(gradwell, request.getfixturevalue("etcd").address(name))
        flags = [f"--servers={servers}", f"--replicas={replicas}", "--checkpoint-every=20ms"]
        run = count(cluster, *flags)
        if life > 0:
            run.says("resuming from")
        status = cluster.until(lambda status: status["healthy"] and tasks_done(status) > 0)
        assert [each["shards"] > 0 for each in status["servers"]] == [True] * servers
        assert sum(each["shards"] for each in status["servers"]) == 64 * replicas
        cluster.until(lambda status: status["checkpoints"]["latest"])
        cluster.await_batches(chance.randrange(1, 200))
    cluster.hurry()
    assert EXACT in run.ends()


def test_a_cluster_that_was_killed_before_its_first_checkpoint_starts_afresh(gradwell, on_etcd):
    job = [on_etcd.counter, "stop=init"]
    run = on_etcd.launch("run", "--servers=2", "--checkpoint-dir=saved", "--", *job)
    run.says("stopping")
    kill_everything(gradwell, run)
    on_etcd.hurry()
    assert EXACT in count(on_etcd, "--servers=1").ends()


@pytest.mark.parametrize("store", ["on_etcd", "embedded"])
def test_one_copy_is_enough_to_lose_servers_and_no_trainer_restarts(request, store):
    cluster = request.getfixturevalue(store)
    run = count(cluster, "--servers=3", "--replicas=1", "--max-restarts=99")
    for generation in range(3):
        status = cluster.until(
            lambda status, wanted=generation: (
                status["healthy"]
                and status["checkpoints"]["latest"]
                and status["checkpoints"]["generation"] >= wanted
            )
        )
        if generation == 1:
            checkpoint(cluster)
        cluster.await_batches(150)
        os.kill(status["servers"][generation]["pid"], signal.SIGKILL)
    cluster.hurry()
    log = run.ends()
    assert EXACT in log
    assert cluster.batches() > 2000 + 3 * 100
    assert "rewinding the cluster to" in log
    assert not re.search("trainer.*starting it again", log)


def test_the_survivors_rewind_when_no_replacement_comes(on_etcd):
    on_etcd.master(2, "--replicas=1", "--checkpoint-dir=saved")
    servers = [on_etcd.server() for _ in range(2)]
    trainer = on_etcd.trainer("rows=10000", "passes=2", "pace=10")
    on_etcd.until(lambda status: status["checkpoints"] and status["checkpoints"]["latest"])
    on_etcd.await_batches(50)
    servers[0].kill()
    on_etcd.hurry()
    assert EXACT in trainer.ends()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "Ctrl-C"])
def test_a_launcher_that_is_stopped_saves_every_batch(gradwell, embedded, number):
    run = count(embedded, "--servers=2")
    embedded.await_batches(300)
    run.send(number)
    assert "taking a checkpoint" in run.ends(128 + number)
    embedded.hurry()
    assert EXACT in count(anew(gradwell)).ends()
    assert embedded.batches() < 2000 + 100, "only a task that was under way may be read twice"


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("pattern", "harm"),
    [
        ("shard-0002-*", lambda path: os.truncate(path, 640)),
        ("shard-0002-*", flip_a_bit),
        ("shard-0000-*", Path.unlink),
        ("dataset-*", flip_a_bit),
        ("manifest.json", flip_a_bit),
        ("manifest.json", Path.unlink),
    ],
    ids=["cut", "altered", "missing", "altered dataset", "altered manifest", "missing manifest"],
)
def test_damage_is_named_and_the_previous_checkpoint_is_used(
    gradwell, two_checkpoints, pattern, harm
):
    older, newer = two_checkpoints
    (victim,) = newer.glob(pattern)
    harm(victim)
    listing = gradwell.run("inspect", "saved", status=2)
    assert str(victim) in listing.stderr
    assert f"{older}: a Gradwell checkpoint, format version 2, verified" in listing.stdout
    assert str(victim) in gradwell.refuse("run", "--restore", newer, "--", "true")
    if "dataset" not in pattern:
        assert str(older) in gradwell.run("export", "saved", "model").stdout

    log = count(anew(gradwell), "--servers=2").ends()
    assert re.search(f"warning: .*{victim}", log)
    assert f"resuming from {older}" in log
    assert EXACT in log


def test_a_cluster_never_starts_afresh_over_checkpoints_that_it_cannot_use(
    gradwell, two_checkpoints
):
    start = ["run", "--checkpoint-dir=saved", "--", "true"]
    manifest = two_checkpoints[1] / "manifest.json"
    sound = manifest.read_text()
    later = sound.replace('"version": 2', '"version": 3').replace("manifest_checksum", "digest")
    manifest.write_text(later)
    for command in [start, ["export", "saved", "model"], ["inspect", "saved"]]:
        assert "checkpoint format version 3" in gradwell.refuse(*command)
    manifest.write_text(sound)
    assert "has 4 shards" in gradwell.refuse("run", "--shards=8", *start[1:])
    assert "has 4 shards" in gradwell.refuse("run", "--servers=5", *start[1:])

    files = sorted((gradwell.directory / "saved").glob("*/shard-0001-*"))
    for path in files:
        flip_a_bit(path)
    assert "every checkpoint is damaged" in gradwell.refuse(*start)
    assert all(path.exists() for path in files)


def test_restore_picks_one_and_the_directory_then_resumes_from_there(gradwell, two_checkpoints):
    older, _ = two_checkpoints
    shutil.copytree(older, gradwell.directory / "best")
    cluster = anew(gradwell)
    flags = ["--checkpoint-dir=saved", "--restore=best/"]
    run = cluster.launch("run", *flags, "--", "sleep", "1000")
    run.says(f"resuming from {gradwell.directory / 'best'}")
    status = cluster.until(
        lambda status: "saved" in (status["checkpoints"] or {}).get("latest", "")
    )
    kill_everything(gradwell, run)
    floors = [
        json.loads((path / "manifest.json").read_text())["datasets"][0]["floor"]
        for path in [older, Path(status["checkpoints"]["latest"])]
    ]
    assert floors[0] == floors[1]
    log = count(anew(gradwell)).ends()
    assert f"resuming from {status['checkpoints']['latest']}" in log
    assert EXACT in log


def test_a_server_without_the_memory_does_not_condemn_a_checkpoint(on_etcd, two_checkpoints):
    master = on_etcd.master(1, "--checkpoint-dir=saved")
    small = on_etcd.server("--memory-limit=64K")
    on_etcd.until(
        lambda status: "memory limit" in ((status["checkpoints"] or {}).get("error") or "")
    )
    small.kill()
    on_etcd.server()
    status = on_etcd.until(lambda status: status["healthy"] and not status["checkpoints"]["error"])
    assert status["checkpoints"]["restored_from"] == str(two_checkpoints[1])
    assert "passing over" not in master.log


def test_only_the_newest_are_kept(gradwell, embedded):
    embedded.launch("run", "--checkpoint-dir=saved", "--keep-checkpoints=2", "--", "sleep", "1000")
    embedded.until(lambda status: status["healthy"])
    taken = [checkpoint(embedded) for _ in range(4)]
    assert sorted((gradwell.directory / "saved").glob("checkpoint-*")) == taken[2:]
    assert str(taken[3]) in gradwell.run("status", "--cluster", embedded.address).stdout


def test_linked_checkpoints_are_read_and_never_deleted(gradwell, two_checkpoints):
    (gradwell.directory / "links").mkdir()
    for path in two_checkpoints:
        (gradwell.directory / "links" / path.name).symlink_to(path)
    flags = ["--checkpoint-dir=links", "--keep-checkpoints=1"]
    assert "resuming from" in gradwell.run("run", *flags, "--", "true").stderr
    job = [anew(gradwell).counter, "rows=10000", "passes=2", "batch=10"]
    assert EXACT in gradwell.run("run", *flags, "--", *job).stdout
    assert gradwell.run("inspect", "saved").stdout.count("verified") >= 2
    assert "--restore" in gradwell.refuse(
        "run", "--checkpoint-dir", two_checkpoints[0], "--", "true"
    )


def test_a_run_with_no_dataset_ends_with_a_checkpoint(gradwell, embedded):
    job = f"{embedded.counter} rows=0; true"  # It creates its parameters, and then fails.
    gradwell.run("run", "--checkpoint-dir=saved", "--", "sh", "-c", job)
    assert "total: int64" in gradwell.run("inspect", "saved").stdout


def test_a_masters_flags_take_effect_once(gradwell, on_etcd, two_checkpoints):
    """So the loss of every server goes back to the latest checkpoint, and not to --restore."""
    flags = ["--checkpoint-dir=saved", f"--restore={two_checkpoints[0]}"]
    first = on_etcd.master(1, *flags)
    server = on_etcd.server()
    on_etcd.until(lambda status: status["healthy"])
    assert "leave --restore out" in first.says(f"restoring {two_checkpoints[0]}")
    second = on_etcd.master(1, "--replicas=1", *flags)
    first.send(signal.SIGTERM)
    second.says("leading")
    latest = checkpoint(on_etcd)
    server.kill()
    on_etcd.server()
    on_etcd.until(lambda status: status["healthy"] and status["checkpoints"]["generation"] > 1)
    assert on_etcd.status()["checkpoints"]["restored_from"] == str(latest)
    assert "verified" in gradwell.run("inspect", two_checkpoints[0]).stdout


def test_a_full_disk_fails_checkpoints_and_the_end_but_not_training(gradwell, embedded, own_disk):
    embedded.enter = own_disk
    run = count(embedded, "--shards=4")
    embedded.enter = ()
    embedded.until(lambda status: status["checkpoints"] and status["checkpoints"]["latest"])
    embedded.await_batches(100)
    good = checkpoint(embedded)
    disk = Path(f"/proc/{run.pid}/root{gradwell.directory}/saved")
    with pytest.raises(OSError, match="No space"):
        (disk / "filler").write_bytes(bytes(5 << 20))

    assert "No space" in gradwell.run("checkpoint", "--cluster", embedded.address, status=1).stderr
    assert "No space" in run.says("the checkpoint failed")
    assert "No space" in gradwell.run("status", "--cluster", embedded.address).stdout
    embedded.hurry()
    status = embedded.until(lambda status: tasks_done(status) == 500)
    assert not status["datasets"][0]["ended"]
    assert status["checkpoints"]["latest"] == str(good)
    (disk / "filler").unlink()
    assert EXACT in run.ends()


def test_a_limit_on_file_size_fails_the_checkpoint_and_kills_no_server(gradwell, embedded):
    count(embedded, "--servers=1")
    embedded.await_batches(10)
    (server,) = embedded.pids("servers")
    resource.prlimit(server, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    assert "too large" in gradwell.run("checkpoint", "--cluster", embedded.address, status=1).stderr
    resource.prlimit(server, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert "verified" in gradwell.run("inspect", checkpoint(embedded)).stdout
    assert embedded.pids("servers") == [server]


def test_a_server_that_does_not_share_the_directory_says_so(gradwell, on_etcd, own_disk):
    on_etcd.master(1, "--checkpoint-dir=saved")
    apart = Cluster(gradwell, on_etcd.address, own_disk).server()
    assert "all servers share" in apart.says(f"the checkpoint directory {gradwell.directory}/saved")
    assert on_etcd.pids("servers") == []
    sharing = on_etcd.server()
    until(lambda: on_etcd.pids("servers") == [sharing.pid])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "--checkpoint-every=1m", "--", "true"], "need --checkpoint-dir"),
        (["run", "--checkpoint-dir=file", "--", "true"], "file is not a directory"),
        (["run", "--checkpoint-dir", "", "--", "true"], "the path is empty"),
        (["run", "--restore=nowhere", "--", "true"], "neither a checkpoint nor"),
        (["run", "--cluster=static://127.0.0.1:1", "--checkpoint-dir=d", "--", "true"], "static"),
        (["export", ".", "model"], "neither a checkpoint nor"),
        (["export", "file", "model"], "neither a checkpoint nor"),
    ],
)
def test_bad_flags_are_refused(gradwell, arguments, words):
    gradwell.write("file", "")
    assert words in gradwell.refuse(*arguments)
