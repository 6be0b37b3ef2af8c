"""What Prometheus gets, as checked by Prometheus."""

import re
import signal
import subprocess
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
from clusters import Logged, free_address, until
from web import answers, fetch, scrape

import gradwell as gw

ROOT = Path(__file__).parents[2]
AWKWARD = 'a "quoted\\ name'


def total(urls, series):
    return sum(scrape(url)[series] for url in urls)


def test_servers_count_exactly_what_was_asked(cluster, client):
    status = cluster.status()
    servers = [server["http"] for server in status["servers"]]
    table = client.table("items", 4, gw.SGD(lr=1))
    table.push(np.arange(1000), np.ones((1000, 4)))
    table.pull(np.arange(300))
    until(lambda: total(servers, 'server_rows_total{kind="pull"}') == 300)
    assert total(servers, 'server_rows_total{kind="push"}') == 1000
    assert total(servers, 'server_bytes_total{direction="sent"}') >= 300 * 16
    assert total(servers, 'server_bytes_total{direction="received"}') >= 1000 * 24
    assert total(servers, "server_duplicates_dropped_total") == 0
    for metrics in map(scrape, servers):
        pulls = metrics['server_request_duration_seconds_count{kind="pull"}']
        assert metrics['server_request_duration_seconds_bucket{kind="pull",le="+Inf"}'] == pulls > 0
        assert 0 < metrics["server_memory_bytes"] < metrics["server_memory_limit_bytes"]

    master = status["master"]["http"]
    until(lambda: scrape(master).get('table_rows{table="items"}') == 1000)
    assert scrape(master)['table_bytes{table="items"}'] == 1000 * 16


def test_a_batch_that_is_sent_twice_counts_as_dropped(on_etcd):
    on_etcd.master()
    on_etcd.server()
    late = on_etcd.trainer("stop=0")
    late.says("stopping")
    assert "counts from 1 to 1" in on_etcd.trainer().ends()
    server = on_etcd.status()["servers"][0]["http"]
    assert scrape(server)["server_duplicates_dropped_total"] == 0
    late.send(signal.SIGCONT)
    until(lambda: scrape(server)["server_duplicates_dropped_total"] > 0)


def test_prometheus_finds_every_daemon_and_sees_a_server_die(gradwell, on_etcd, token, reporting):
    master = free_address()
    on_etcd.master(2, f"--http={master}", "--checkpoint-dir=checkpoints")
    on_etcd.until(lambda s: s["master"])
    on_etcd.master(2, "--checkpoint-dir=checkpoints")
    victim, _ = on_etcd.server(), on_etcd.server()
    on_etcd.agent()
    on_etcd.command("serve", "--cluster", on_etcd.address)
    on_etcd.command("run", "--cluster", on_etcd.address, "--", *reporting, AWKWARD)
    client = gradwell.cleanup.enter_context(gw.connect(on_etcd.address))
    client.dataset("stream", "logs", follow=True).stop()

    shipped = ROOT / "deploy/prometheus"
    settings = (shipped / "prometheus.yml").read_text()
    gradwell.write(
        "prometheus.yml", settings.replace("127.0.0.1:7080", master).replace("15s", "1s")
    )
    gradwell.write("alerts.yml", (shipped / "alerts.yml").read_text())
    gradwell.write("token", token)
    address = free_address()
    Logged(
        gradwell,
        "prometheus",
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=series",
        f"--web.listen-address={address}",
    )
    until(lambda: answers(f"http://{address}/-/ready"))

    def values(query):
        answer = fetch(f"http://{address}/api/v1/query?{urlencode({'query': query})}")[1]
        return [float(each["value"][1]) for each in answer["data"]["result"]]

    for query, expected in {
        "sum(gradwell_ready)": [6],
        "sort(gradwell_master_active)": [0, 1],
        "gradwell_missing_copies": [0],
        f"gradwell_logged_value{{name=`{AWKWARD}`}}": [7],
        f"sum(gradwell_tasks{{dataset=`{AWKWARD}`}})": [2000],
        'sum(gradwell_tasks{state="done"}) > bool 0': [1],
        'gradwell_trainers{state="training"}': [1],
        "gradwell_checkpoint_age_seconds < bool 600": [1],
        "gradwell_agents": [1],
        'gradwell_stream_lag_seconds{dataset="stream"}': [0],
    }.items():
        until(lambda query=query, expected=expected: values(query) == expected)

    names = set()
    for each in fetch(f"http://{master}/api/targets", token=token)[1]:
        url = f"http://{each['targets'][0]}"
        assert fetch(f"{url}/metrics")[0] == 401
        names |= {re.sub(r"(_bucket|_sum|_count)?({.*)?$", "", s) for s in scrape(url, token=token)}
    manual = (ROOT / "docs/monitoring.md").read_text().split("## Metrics")[1].split("\n## ")[0]
    first_cells = " ".join(re.findall(r"^\| (`[^|]*) \|", manual, re.M))
    assert set(re.findall(r"`(\w+)", first_cells)) == names
    assert set(re.findall(r"gradwell_(\w+)", (shipped / "alerts.yml").read_text())) <= names

    victim.kill()
    until(lambda: values("gradwell_missing_copies") == [64])
    until(lambda: values('ALERTS{alertname="GradwellCopiesMissing"}') == [1])


def test_each_alert_fires_when_it_should():
    subprocess.run(
        ["promtool", "test", "rules", Path(__file__).with_name("alerts.yml")], check=True
    )
