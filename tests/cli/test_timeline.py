"""What the timeline and the verdict say of each kind of trouble in a real cluster."""

import os
import signal

from clusters import paused, until
from web import fetch

ENDLESS = ["rows=1000000", "pace=20"]


def await_event(cluster, text, outcome=""):
    """With no outcome, it is one that lasts."""

    def find(status):
        for event in (status["activity"] or {}).get("timeline", []):
            has_ended = event["seconds"] is not None
            if text in event["text"] and outcome in event["outcome"] and has_ended == bool(outcome):
                return event
        return None

    return find(cluster.until(find))


def kinds(cluster):
    return sorted(event["kind"] for event in cluster.status()["activity"]["timeline"])


def await_headline(cluster, headline):
    return cluster.until(lambda s: s["verdict"]["headline"] == headline)["verdict"]


def test_a_pause_is_timed_from_the_servers_last_word(embedded):
    embedded.launch("run", "--servers=2", "--", embedded.counter, *ENDLESS, lease=60)
    await_headline(embedded, "Training is healthy")
    with paused(embedded.pids("servers")[1]):
        await_event(embedded, "server 1")
        assert "has not answered for" in str(await_headline(embedded, "Training needs a look"))
    assert await_event(embedded, "stopped answering", "it answers again")["seconds"] >= 3
    assert kinds(embedded) == ["server", "start"]


def test_a_silent_last_copy_blocks_training(embedded):
    embedded.launch(
        "run", "--servers=2", "--replicas=1", "--shards=4", "--", embedded.counter, *ENDLESS
    )
    await_headline(embedded, "Training is healthy")
    with paused(embedded.pids("servers")[1]):
        verdict = await_headline(embedded, "Training is blocked")
        assert verdict["level"] == "critical"
        assert "no copy of 2 shards answers" in verdict["reasons"]
    await_headline(embedded, "Training is healthy")


def test_a_paused_trainer_is_listed_after_its_lease_has_ended(gradwell, embedded):
    embedded.launch("run", "--", embedded.counter, *ENDLESS)
    pid = embedded.until(lambda s: s["activity"] and s["activity"]["rows"])["trainers"][0]["pid"]
    with paused(pid):
        status = embedded.until(lambda s: not s["trainers"] and "silent" in str(s["verdict"]))
        assert status["verdict"]["headline"] == "Training needs a look"
        assert status["activity"]["datasets"][0]["seconds_left"] is None
        assert "silent, 0 rows/s" in gradwell.run("status", "--cluster", embedded.address).stdout


def test_status_without_the_token_does_not_vouch_for_training(on_etcd, token, monkeypatch):
    on_etcd.master()
    on_etcd.server()
    await_headline(on_etcd, "Healthy")
    monkeypatch.delenv("GRADWELL_TOKEN")
    assert "GRADWELL_TOKEN" in str(await_headline(on_etcd, "No word from the master"))


def test_planned_changes_are_no_failures(gradwell, embedded):
    embedded.launch("run", "--servers=3", "--", embedded.counter, *ENDLESS, lease=60)
    await_headline(embedded, "Training is healthy")
    gradwell.run("scale", "--servers=2", "--cluster", embedded.address)
    await_event(embedded, "scaling to 2 servers", "all shards are in place")
    await_event(embedded, "is leaving", "its shards are on the other servers")
    timeline = embedded.status()["activity"]["timeline"]
    assert {event["severity"] for event in timeline} == {"info"}


def test_a_rewind_names_its_checkpoint(embedded):
    embedded.launch(
        "run", "--servers=1", "--checkpoint-dir=saved", "--", embedded.counter, *ENDLESS
    )
    status = embedded.until(lambda s: s["activity"] and s["activity"]["checkpoints"])
    os.kill(status["servers"][0]["pid"], signal.SIGKILL)
    await_event(embedded, "died", "some shards have no copy left")
    rewind = await_event(embedded, "going back to a checkpoint", status["checkpoints"]["latest"])
    assert rewind["severity"] == "critical"
    await_headline(embedded, "Training is healthy")


def test_the_verdict_follows_a_cluster_from_its_start_to_its_loss(on_etcd):
    master = on_etcd.master()
    await_headline(on_etcd, "Starting")
    server = on_etcd.server()
    await_headline(on_etcd, "Healthy")
    trainer = on_etcd.trainer(*ENDLESS)
    on_etcd.await_batches(2)
    trainer.kill()
    await_headline(on_etcd, "No trainer is running")
    on_etcd.trainer(*ENDLESS)
    await_headline(on_etcd, "Training is healthy")
    master.kill()
    assert await_headline(on_etcd, "No master is running")["level"] == "critical"
    on_etcd.master()
    assert await_event(on_etcd, "the master was lost", "took over")["seconds"] > 0
    server.kill()
    await_headline(on_etcd, "Parameters are lost")
    assert await_event(on_etcd, "is lost, and")["severity"] == "critical"


def test_a_dead_trainers_work_is_seen_to_be_taken_over(embedded):
    launcher = embedded.launch("run", "--", embedded.counter, "passes=1000", "pace=20", "stop=0")
    os.kill(int(launcher.says("stopping").split()[-1]), signal.SIGKILL)
    await_event(embedded, 'died with 1 task of "numbers"', "another took its work over")


def test_the_master_tells_of_the_stores_outage(etcd, on_etcd):
    on_etcd.master()
    on_etcd.server()
    url = on_etcd.until(lambda s: s["healthy"] and s["activity"])["master"]["http"]
    assert fetch(f"{url}/api/status")[1]["verdict"]["headline"] == "Healthy"
    with paused(etcd.process.pid):
        until(lambda: "store stopped" in str(fetch(f"{url}/api/activity")[1]))
        verdict = fetch(f"{url}/api/status")[1]["verdict"]
        assert verdict["headline"] == "The store does not answer"
    await_event(on_etcd, "the store stopped answering", "it answers again")
