"""The dashboard in real Chromium. With GRADWELL_TEST_SCREENSHOTS set, pictures go there."""

import os
import re
import signal
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pytest
from browser import expect, open_page
from clusters import Replica, free_address, paused, until
from streams import JSON, Counter, ListLog, events
from web import default_token, fetch

import gradwell as gw

MARKUP = "<img src=x onerror=alert(1)><b>&amp;"


@pytest.fixture
def page():
    with open_page(viewport={"width": 1280, "height": 900}) as opened:
        yield opened


def headline(page):
    return page.locator("#verdict h1")


def tile(page, title):
    return page.locator(".tile").filter(has=page.locator(".title").get_by_text(title, exact=True))


def event(page, text):
    return page.locator("#timeline li").filter(has_text=text)


def photograph(page, name):
    if directory := os.environ.get("GRADWELL_TEST_SCREENSHOTS"):
        page.screenshot(path=Path(directory) / f"{name}.png", full_page=True)


def announced(launcher):
    return launcher.says("the dashboard is at").split()[-1]


def test_it_shows_a_serving_replica(gradwell, cluster, page):
    page.goto(cluster.dashboard)
    expect(page.locator("#servers tbody tr")).to_have_count(2)
    expect(page.locator("#serving")).to_be_hidden()
    replica = Replica(gradwell, "--cluster", cluster.address, "--part=1/2")
    address = re.escape(replica.address.removeprefix("serve://"))
    expect(page.locator("#replicas tbody tr")).to_have_text(re.compile(rf"^{address}1/2[\d.]+ m?s"))
    photograph(page, "serving")


def test_it_shows_a_streams_lag_and_what_it_has_set_aside(cluster, page):
    log = ListLog()
    log.add([b'{"n": "<b>bold</b>"}', *events(range(10))])
    with Counter(cluster.address, log, max_wait=3600, **JSON):
        page.goto(cluster.dashboard)
        expect(tile(page, "Lag")).to_contain_text("3 rows to train")
        expect(page.locator(".dataset")).to_contain_text("1 set aside")
        expect(page.locator(".dataset")).to_contain_text("<b>bold</b>")


def test_it_follows_training_through_a_servers_death(gradwell, on_etcd, reporting, page):
    on_etcd.master(2, "--checkpoint-dir=checkpoints")
    servers = [on_etcd.server(), on_etcd.server()]
    flags = ["--cluster", on_etcd.address, "--trainers=2"]
    page.goto(announced(on_etcd.command("run", *flags, "--", *reporting, "items")))

    expect(headline(page)).to_have_text("Training is healthy")
    expect(tile(page, "loss").locator("strong")).to_have_text("0.25")
    expect(tile(page, "Rows a second").locator("strong")).to_have_text(re.compile(r"^[1-9]"))
    expect(tile(page, "Progress")).to_contain_text(re.compile(r"\d+%\d+ .* left"))
    expect(tile(page, "Servers")).to_contain_text("2 of 22 copies of each shard")
    expect(page.locator("#trainers .badge")).to_have_text(["training", "training"])
    expect(page.locator("#tables tbody tr")).to_have_text(re.compile(r"^items[1-9]"))
    expect(page.locator("#checkpoints tbody")).to_contain_text("checkpoint-000001")
    expect(page.get_by_label("The head of 32, and a further copy of 32")).to_have_count(2)
    gradwell.write("loss", "0.125")
    expect(page.get_by_label("loss: 0.125")).to_be_visible()
    page.get_by_role("button", name="Whole run").click()
    expect(page.get_by_role("button", pressed=True)).to_have_text("Whole run")
    page.locator("[data-chart='value loss']").hover(position={"x": 1, "y": 20})
    expect(page.get_by_label("loss: 0.25")).to_be_visible()
    page.mouse.move(0, 0)
    photograph(page, "healthy")

    (index,) = [s["index"] for s in on_etcd.status()["servers"] if s["pid"] == servers[0].pid]
    servers[0].kill()
    expect(headline(page)).to_have_text("Copies are missing")
    expect(page).to_have_title(re.compile("Copies are missing"))
    expect(page.locator("#verdict")).to_contain_text("64 of 128 copies of shards are missing")
    expect(page.locator("#servers")).to_contain_text(f"Server {index} missing")
    expect(page.get_by_label("0 whole, 64 lacking a copy, 0 lost")).to_be_visible()
    expect(event(page, f"Server {index}")).to_contain_text(
        re.compile(r"died.*The other copies took over[\d.]+ [mµ]?s$")
    )
    expect(event(page, "went missing")).to_contain_text("so far")
    gradwell.write("loss", "0.0625")
    expect(tile(page, "loss").locator("strong")).to_have_text("0.0625")
    photograph(page, "copies-missing")

    on_etcd.server()
    expect(headline(page)).to_have_text("Training is healthy")
    expect(event(page, "went missing")).to_contain_text(re.compile(r"all its copies[\d.]+ s$"))
    expect(page.get_by_label("64 whole, 0 lacking a copy, 0 lost")).to_be_visible()


def test_it_says_when_it_has_lost_contact_and_finds_the_next_master(embedded, reporting, page):
    page.goto(announced(embedded.launch("run", "--", *reporting, "items", lease=60)))
    expect(headline(page)).to_have_text("Training is healthy")
    master = embedded.status()["master"]["pid"]
    with paused(master):
        expect(headline(page)).to_have_text("Lost contact")
        expect(page.locator("#verdict")).to_contain_text("as it was at")
        expect(page.locator("main")).to_have_class("stale")
        photograph(page, "lost-contact")
    expect(headline(page)).to_have_text("Training is healthy")
    expect(page.locator("main")).not_to_have_class("stale")

    os.kill(master, signal.SIGKILL)
    expect(event(page, "The master was lost")).to_contain_text("took over")
    expect(event(page, "The cluster started")).to_have_count(1)
    expect(tile(page, "loss").locator("strong")).to_have_text("0.25")


def test_a_standby_shows_the_same_and_names_stragglers(gradwell, embedded, reporting, page):
    embedded.launch("run", "--masters=2", "--trainers=2", "--", *reporting, "items")
    status = embedded.until(lambda s: s["standbys"] and len(s["trainers"]) == 2)
    page.goto(f"{status['standbys'][0]['http']}/#token={default_token()}")
    expect(page.get_by_label("loss: 0.25")).to_be_visible()
    expect(page.locator("#trainers .badge")).to_have_text(["training", "training"])

    straggler = status["trainers"][1]["pid"]
    gradwell.write(f"hold-{straggler}", "")
    expect(page.locator("#trainers tbody tr").first).to_contain_text(
        re.compile(f"^pid {straggler} .*stalled")
    )
    expect(page.locator("#verdict")).to_contain_text(f"pushing none: pid {straggler}")
    expect(tile(page, "Trainers")).to_contain_text("1 straggler")

    gradwell.write("loss", "nan")
    expect(page.locator("#verdict")).to_contain_text('"loss" is NaN')
    expect(tile(page, "loss")).to_contain_text("not finite")
    photograph(page, "straggler")


def test_the_printed_link_signs_in_and_its_token_goes_no_further(embedded, page):
    link = announced(embedded.launch("run", "--", "sleep", "600"))
    requests = []
    page.on("request", lambda request: requests.append(request))
    page.goto(link)
    expect(headline(page)).to_have_text("Healthy")
    assert link == f"{page.url}#token={default_token()}"
    page.reload()
    expect(headline(page)).to_have_text("Healthy")
    for request in requests:
        assert default_token() not in request.url.split("#")[0]
        assert not request.headers.get("referer")


def test_it_honours_the_token(embedded, token, page):
    address = free_address()
    embedded.launch("run", f"--http={address}", "--", "sleep", "600").says(f"http://{address}/")
    url = embedded.until(lambda s: s["healthy"])["master"]["http"]
    assert url == f"http://{address}"
    for path in ["/", "/api/status", "/api/activity", "/api/history", "/api/targets", "/metrics"]:
        assert fetch(url + path)[0] == fetch(url + path, token="other")[0] == 401, path
    assert fetch(url + "/assets/../api/status")[0] == 401

    page.goto(url)
    expect(page.get_by_role("heading", name="This cluster needs its token")).to_be_visible()
    page.get_by_label("Token").fill("wröng")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("That is not this cluster's token.")
    expect(page.locator("main")).to_be_hidden()
    photograph(page, "token")
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    expect(headline(page)).to_have_text("Healthy")
    page.reload()
    expect(headline(page)).to_have_text("Healthy")

    page.evaluate("sessionStorage.clear()")
    expect(page.get_by_label("Token")).to_be_visible()
    page.goto(f"{url}/#token={quote(token)}")
    expect(headline(page)).to_have_text("Healthy")
    assert page.url == f"{url}/"


def test_names_stay_text_and_fit_any_window(embedded, reporting, page):
    name = MARKUP + "w" * 80
    page.goto(announced(embedded.launch("run", "--servers=2", "--", *reporting, name)))
    for place in ["#datasets strong", "#tables tbody th", "#charts figure:last-of-type .title"]:
        expect(page.locator(place)).to_have_text(name)
    os.kill(embedded.pids("trainers")[0], signal.SIGKILL)
    expect(event(page, "A trainer")).to_contain_text(MARKUP)
    assert page.locator("main img, main b").count() == 0

    backgrounds = set()
    for scheme, width in [("light", 1280), ("dark", 800), ("dark", 340)]:
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 800})
        photograph(page, f"{scheme}-{width}")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def test_a_server_that_spills_shows_its_disk(page, tmp_path):
    with gw.LocalCluster(1, shards=2, memory_limit=4_000_000, spill_dir=tmp_path) as cluster:
        table = gw.connect(cluster.address).table("t", 64)
        table.assign(np.arange(50_000), np.ones((50_000, 64)))
        page.goto(cluster.dashboard)
        expect(page.locator("#servers thead")).to_contain_text("On disk")

        def shows_reads():
            table.pull(np.arange(50_000))
            cells = page.locator("#servers tbody td").all_text_contents()
            return re.fullmatch(r"[\d.]+ MB\|\d+%\|[\d.]+ [mµ]?s", "|".join(cells[-3:]))

        until(shows_reads)
        photograph(page, "spilling")


def test_numbers_of_every_size_are_worded_and_drawn(cluster, page):
    page.goto(cluster.dashboard)
    worded = page.evaluate("""async () => {
      const { duration, size, value } = await import("./assets/format.js");
      return [
        [0, 2e-5, 0.017, 0.9996, 59.7, 61, 3599, 7260, 200000, null].map(duration),
        [0, 999, 1500, 2.5e12].map(size),
        [0, -0.31234, 1e-7, 123456, 3e300, null].map((each) => value(each)),
      ].map((texts) => texts.join("|"));
    }""")
    assert worded == [
        "0 s|20 µs|17 ms|1.0 s|1 min|1 min 1 s|1 h|2 h 1 min|2 d 8 h|\N{EN DASH}",
        "0 B|999 B|1.5 kB|2.5 TB",
        "0|-0.3123|1e-7|123,456|3e+300|not finite",
    ]
    series = [[0], [5, 5], [None], [1, None, 2], [-1.7e308, 1.7e308], [5e-324, 0], [1, 1 + 1e-15]]
    drawn = page.evaluate(
        """async (series) => {
          const { charts } = await import("./assets/chart.js");
          const all = series.map((values) => ({ title: "", points: values.map((v, t) => [t, v]) }));
          return charts(all.map((each, key) => ({ ...each, key })), {}, {}).map((c) => c.innerHTML);
        }""",
        series,
    )
    assert len(drawn) == len(series)
    assert not [markup for markup in drawn if re.search("NaN|Infinity|undefined", markup)]
