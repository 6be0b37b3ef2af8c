"""Signals, threads, forks and exit, each in an interpreter of its own."""

import os
import signal

import numpy as np
import pytest
from clusters import Watched, descendants, free_address, paused, until

import gradwell as gw

WAITS = {
    "connect": "gw.connect(f'gradwell://{nowhere}', timeout=None)",
    "once": "client.once('held').__enter__()",
    "initialize": "client.initialize(selected=False).__enter__()",
}
PRELUDE = """
import signal, threading, time
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs ignore it.
client = gw.connect(timeout=None)
w = client.tensor("w", [1.0])
nowhere = "{nowhere}"
def announce(thread):
    # It can run only while the other has released the GIL, and then sees where that one is.
    while gw.__path__[0] not in sys._current_frames()[thread.ident].f_code.co_filename:
        time.sleep(0.01)
    print("waiting")
"""


@pytest.fixture
def prelude(client):
    """For a script in which each of WAITS is for ever."""
    with client.once("held"):
        yield PRELUDE.format(nowhere=free_address())


@pytest.mark.parametrize("wait", WAITS)
def test_a_wait_releases_the_gil_and_answers_ctrl_c(script, cluster, prelude, wait):
    process = script(
        f"""{prelude}
threading.Thread(target=announce, args=[threading.current_thread()]).start()
try:
    {WAITS[wait]}
except KeyboardInterrupt:
    print("interrupted", w.pull())
""",
        cluster,
    )
    process.says("waiting")
    process.send(signal.SIGINT)
    assert "interrupted [1.]" in process.ends()


def test_a_push_to_a_silent_server_answers_ctrl_c(script, gradwell):
    with gw.LocalCluster(servers=1, lease=3600) as cluster:
        os.mkfifo(gradwell.directory / "go")
        code = """
w = gw.connect(timeout=None).tensor("n", [0])
print("ready")
open("go").read()
threading.Thread(target=announce, args=[threading.current_thread()]).start()
w.push([1])
"""
        process = script(PRELUDE.format(nowhere="") + code, cluster)
        process.says("ready")
        with paused(cluster.status()["servers"][0]["pid"]):
            gradwell.write("go", "")
            process.says("waiting")
            process.send(signal.SIGINT)
            assert "KeyboardInterrupt" in process.ends(-signal.SIGINT)


def test_exit_is_clean_while_daemon_threads_are_inside_calls(script, cluster, prelude):
    process = script(
        f"""{prelude}
class SlowToGo:
    def __del__(self, sleep=time.sleep):
        sleep(0.3)  # Long enough for every waiting thread to ask for the GIL.
def pull_for_ever():
    while True:
        w.pull()
for work in [pull_for_ever, {", ".join("lambda: " + each for each in WAITS.values())}]:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    announce(thread)
sys.slow = SlowToGo()
""",
        cluster,
    )
    assert [line for line in process.ends().splitlines() if "waiting" not in line] == []


@pytest.mark.parametrize("end", ["pass", "os.kill(os.getpid(), 9)"])
def test_a_cluster_that_is_never_closed_ends_with_its_owner(script, gradwell, end):
    os.mkfifo(gradwell.directory / "go")
    process = script(f"""
        cluster = gw.LocalCluster(servers=2)
        client = gw.connect(cluster.address)
        batches = iter(client.dataset("d", 100))
        batch = next(batches)
        election = client.initialize()
        election.__enter__()
        client.tensor("w", [0.0])
        print("ready")
        open("go").read()
        {end}
    """)
    process.says("ready")
    family = Watched(gradwell, descendants(process.pid))
    assert len(family.descriptors) == 4
    gradwell.write("go", "")
    process.ends(0 if end == "pass" else -signal.SIGKILL)
    family.await_end()


def test_a_forked_child_connects_anew_and_harms_nothing(script):
    process = script("""
        with gw.LocalCluster() as cluster:
            client = gw.connect(cluster.address)
            w = client.tensor("w", [0])
            for batch in client.dataset("d", 4, batch_size=1):
                if os.fork() == 0:
                    for call in (w.pull, batch.skip):
                        try:
                            call()
                        except gw.InvalidArgument as error:
                            assert "connect again" in str(error)
                            gw.connect(cluster.address).get_tensor("w").push([10])
                    sys.exit()
                assert os.wait()[1] == 0
                client.push({w: [1]}, batch=batch)
            print("total", w.pull())
    """)
    assert "total [84]" in process.ends()


def test_a_signal_handler_cannot_reenter_a_dataset(script, cluster):
    code = """
        import signal
        data = gw.connect().dataset("d", 1)
        signal.signal(signal.SIGALRM, lambda *_: next(iter(data)))
        signal.setitimer(signal.ITIMER_REAL, 0.05, 0.5)
        try:
            list(data)
        finally:
            signal.signal(signal.SIGALRM, signal.SIG_IGN)
        """
    # The call then waits, however late the signal comes.
    with paused(cluster.status()["master"]["pid"]):
        process = script(code, cluster)
        assert "inside a call on itself" in process.ends(1)


def test_a_local_cluster_restarts_scales_and_resumes(tmp_path):
    with gw.LocalCluster(servers=3, replicas=2, checkpoint_dir=tmp_path) as cluster:
        client = gw.connect(cluster.address)
        items = client.table("items", 1, gw.SGD(lr=1))
        before = cluster.status()
        victims = {before["servers"][0]["pid"], before["master"]["pid"]}
        for pid in victims:
            os.kill(pid, signal.SIGKILL)
        items.push(np.arange(500), -np.ones((500, 1)))
        until(lambda: (s := cluster.status())["healthy"] and s["servers"][0]["pid"] not in victims)
        cluster.scale(servers=4)
        assert len(cluster.status()["servers"]) == 4
        assert os.path.dirname(client.checkpoint()) == str(tmp_path)
        items.push(np.arange(500), -np.ones((500, 1)))
    with pytest.raises(gw.Error, match="has stopped"):
        cluster.status()
    with gw.LocalCluster(checkpoint_dir=tmp_path) as cluster:
        assert set(gw.connect(cluster.address).get_table("items").pull(np.arange(500)).flat) == {2}


def test_a_loss_in_a_local_cluster_is_not_silent():
    with gw.LocalCluster(servers=1) as cluster:
        w = gw.connect(cluster.address).tensor("w", [1.0])
        os.kill(cluster.status()["servers"][0]["pid"], signal.SIGKILL)
        with pytest.raises(gw.DataLoss):
            w.pull()
        assert not cluster.status()["healthy"]
