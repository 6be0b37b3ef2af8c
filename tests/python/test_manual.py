"""Runs the code of the README and the tutorial as it stands there, and follows every link."""

import os
import re
import runpy
import signal
import sqlite3
import sys
from pathlib import Path

import pytest
from clusters import Logged, free_address, tasks_done, until

import gradwell as gw

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These build or install, which tests/packaging does, or need Slurm, as tests/deploy has.
NOT_RUN_HERE = re.compile(r"^(scripts/|.*pip install |srun ).*\n", re.M)


@pytest.fixture
def shell(gradwell, monkeypatch):
    """Starts a block of commands, with this build and this Python first on the path."""
    directories = [Path(gradwell.executable).parent, Path(sys.executable).parent]
    monkeypatch.setenv("PATH", os.pathsep.join([*map(str, directories), os.environ["PATH"]]))
    return lambda block: Logged(gradwell, "bash", "-euc", block)


def blocks_of(gradwell, page):
    """Saves each Python block under the name in its first line, and returns the shell blocks."""
    commands = []
    for language, code in re.findall(
        r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S
    ):
        if language == "python":
            gradwell.write(re.match(r"# (\w+\.py)\n", code)[1], code)
        elif runnable := NOT_RUN_HERE.sub("", code):
            commands.append(runnable)
    return commands


def figure(name, text):
    return float(re.search(rf"{name} ([\d.]+)", text)[1])


def test_the_tutorial(gradwell, embedded, shell):
    address = embedded.address.removeprefix("gradwell://")
    blocks = blocks_of(gradwell, "docs/getting-started.md")
    no_code, run, kill, score = (block.replace("localhost:7700", address) for block in blocks)
    assert figure("AUC", shell(no_code).ends()) > 0.9
    assert len((gradwell.directory / "predictions.csv").read_text().splitlines()) == 5000

    first = shell(f"exec {run}")
    first.says("the dashboard is at")
    status = embedded.until(lambda s: s["activity"] and s["activity"]["values"] and tasks_done(s))
    victim = status["servers"][0]["pid"]
    assert f"pid {victim} " in shell(kill.replace("PID", str(victim))).ends()
    embedded.until(lambda s: "every shard has all its copies" in str(s["activity"]))
    first.send(signal.SIGINT)
    first.ends(130)

    second = shell(f"exec {run}")
    assert embedded.until(lambda s: s["healthy"])["checkpoints"]["restored_from"]
    second.ends()
    assert figure("accuracy", shell(score).ends()) > 0.8


def test_the_readme(gradwell, on_etcd, shell, monkeypatch):
    blocks_of(gradwell, "docs/getting-started.md")
    shell("python make_data.py").ends()
    no_code, run, submit = blocks_of(gradwell, "README.md")
    assert re.search(r"^4999,0\.\d+$", shell(no_code).ends(), re.M)
    assert "the dashboard is at" in shell(run).ends()

    # The job gets the directory as it is, so etcd's files and the agent's must be elsewhere.
    project = gradwell.directory / "project"
    project.mkdir()
    for name in ["train.py", "clicks.csv"]:
        (gradwell.directory / name).rename(project / name)
    on_etcd.agent()
    monkeypatch.setenv("GRADWELL_CLUSTER", on_etcd.address)
    shell(f"cd project; exec {submit}").ends()


def test_the_export_to_onnx(gradwell, client, shell):
    blocks_of(gradwell, "docs/exporting.md")
    net = """import torch, gradwell.torch as gwt
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.users, self.tags = gwt.Embedding("t", 1), gwt.EmbeddingBag("t", 1)
    def forward(self, users, tags):
        return (self.users(users) + self.tags(tags)).flatten()"""
    gradwell.write("train.py", net)
    client.table("t", 1, gw.SGD()).assign([1, 3, 4], [[10], [30], [50]])
    client.save(gradwell.directory / "model.safetensors")
    assert "40.0 50.0" in shell("python export.py; python score.py").ends()


def test_serving(gradwell, cluster, client, shell):
    client.table("user", 2).assign([7], [[0.25, 0.5]])
    serve, ask, _usage = blocks_of(gradwell, "docs/serving.md")
    places = {"localhost:7800": free_address(), "localhost:7880": free_address()}
    places["gradwell://localhost:7700"] = cluster.address

    def moved(text):
        return re.sub("|".join(places), lambda found: places[found[0]], text)

    shell(f"exec {moved(serve)}")
    gradwell.write("look.py", moved((gradwell.directory / "look.py").read_text()))
    assert "[[0.25 0.5 ]]" in shell("python look.py").ends()
    assert '"data":[0.25,0.5]' in shell(moved(ask).replace("curl", "curl --noproxy '*'")).ends()


def test_streams(gradwell, embedded, shell):
    start, ask, stop = blocks_of(gradwell, "docs/streams.md")
    places = {"localhost:7700": embedded.address.split("//")[1], "localhost:7880": free_address()}
    places |= {"examples/": f"{ROOT}/examples/", "curl": "curl --fail --noproxy '*'"}

    def moved(text):
        return re.sub("|".join(places), lambda found: places[found[0]], text)

    _, train, _ = (shell(f"exec {moved(line).removesuffix('&')}") for line in start.splitlines())
    train.says("0 rows trained")
    until(lambda: shell(moved(ask)).process.wait() == 0)
    assert re.search(r'"data":\[0\.\d+\]', shell(moved(ask)).ends())
    assert '"train": a stream' in shell(moved(stop)).ends()
    assert "wrote model.safetensors" in train.ends()


def test_a_log_of_your_own(gradwell, client):
    blocks_of(gradwell, "docs/streams.md")
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE clicks (id INTEGER PRIMARY KEY, event TEXT)")
    database.executemany("INSERT INTO clicks VALUES (?, ?)", [(1, "a"), (5, "b")])
    names = runpy.run_path(gradwell.directory / "table.py", {"gw": gw, "database": database})
    batch = next(iter(client.dataset("d", names["Clicks"](), shuffle=False)))
    assert batch.records == [b"a", b"b"]
    database.close()


def anchors_of(page):
    titles = re.findall(r"^#+ (.*)", re.sub(r"```.*?```", "", page.read_text(), flags=re.S), re.M)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def test_every_link_leads_somewhere_and_the_readme_to_every_page():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name} links to {target}"
            assert not anchor or anchor in anchors_of(path), f"{page.name}: {target}#{anchor}"
        assert page == PAGES[0] or f"(docs/{page.name})" in PAGES[0].read_text()


def test_every_flag_in_the_manual_exists(gradwell):
    def helps(*command):
        text = gradwell.run(*command, "--help").stdout
        names = (
            [] if command not in [(), ("job",)] else re.findall(r"^  ([a-z]+) +[A-Z]", text, re.M)
        )
        return text + "".join(helps(*command, name) for name in names)

    ours = set(re.findall(r"--[a-z][a-z-]+", helps()))
    for page in PAGES:
        lines = re.findall(r"(?:^|`)gradwell [^`\n]*|(?<=^\| )`--[^|]*", page.read_text(), re.M)
        own_parts = " ".join(line.partition(" -- ")[0] for line in lines)
        assert set(re.findall(r"--[a-z][a-z-]+", own_parts)) <= ours, page.name
