"""`gradwell remove` deletes one finished cluster from an etcd that others share."""

import signal

from clusters import Cluster, until
from etcd_operator import keys


def await_no_process(etcd, prefix):
    leased = ["/members/", "/seats/", "/agents/"]
    until(lambda: not [key for key in keys(etcd, prefix) if any(part in key for part in leased)])


def test_only_the_named_cluster_goes_and_its_name_can_be_used_again(gradwell, etcd):
    clusters = {name: Cluster(gradwell, etcd.address(name)) for name in ("a", "ab", "a.b")}
    for cluster in clusters.values():
        cluster.launch("run", "--servers=1", "--", cluster.counter).ends()
    await_no_process(etcd, "/")
    others = [key for key in keys(etcd) if not key.startswith("/gradwell/a/")]
    assert gradwell.run("remove", "--cluster", etcd.address("a")).stdout.startswith("removed ")
    assert keys(etcd) == others
    assert "there is no cluster" in gradwell.refuse("remove", "--cluster", etcd.address("a"))
    again = clusters["a"].launch("run", "--servers=1", "--", clusters["a"].counter)
    assert "counts from 1 to 1" in again.ends()


def test_a_cluster_with_a_live_process_is_refused(gradwell, on_etcd, etcd):
    server = on_etcd.server()
    on_etcd.until(lambda status: status["spares"])
    before = keys(etcd)
    refusal = gradwell.run("remove", "--cluster", on_etcd.address, status=1).stderr
    assert f"server pid {server.pid} " in refusal
    assert keys(etcd) == before


def test_a_job_goes_alone_or_with_its_agents(gradwell, token, on_etcd, etcd):
    agent = on_etcd.agent()
    for name in "ab":
        on_etcd.job("submit", f"--id={name}", "--", "true").ends()
    job = on_etcd.job_status("a")["cluster"]
    prefix = f"/gradwell/test/jobs/{job.split('/')[-1]}/"
    await_no_process(etcd, "/gradwell/test/jobs/")
    others = [key for key in keys(etcd) if not key.startswith(prefix)]
    gradwell.run("remove", "--cluster", job)
    assert keys(etcd) == others

    assert "agent pid" in gradwell.run("remove", "--cluster", on_etcd.address, status=1).stderr
    agent.send(signal.SIGTERM)
    agent.ends(143)
    in_job = Cluster(gradwell, job)
    server = in_job.server("--lease=2")
    in_job.until(lambda status: status["spares"])
    assert "server pid" in gradwell.run("remove", "--cluster", on_etcd.address, status=1).stderr
    server.kill()
    await_no_process(etcd, "/")
    gradwell.run("remove", "--cluster", on_etcd.address)
    assert keys(etcd) == []
