"""gradwell train --follow."""

import json
import re
import signal

import numpy as np
import pytest
from clusters import until


def write(gradwell, name, rows, likes=(0, 1), seed=0):
    """People of the liked cities buy."""
    cities = np.random.default_rng(seed).integers(4, size=rows)
    (gradwell.directory / "logs").mkdir(exist_ok=True)
    gradwell.write(
        "draft", [["city", "bought"], *([f"c{each}", int(each in likes)] for each in cities)]
    )
    (gradwell.directory / "draft").rename(gradwell.directory / "logs" / name)


def predictions(gradwell):
    gradwell.write("cities.csv", "city\nc0\nc3\n")
    return [round(float(line)) for line in gradwell.predict("cities.csv")[-2:]]


def follow(cluster, *flags):
    return cluster.launch(
        "train", "logs", "--follow", "--settle=0s", "--checkpoint-dir=saved", *flags
    )


def losses(launcher):
    return [float(each) for each in re.findall(r"loss ([\d.]+) on the last", launcher.log)]


def test_it_follows_a_change_of_taste_through_a_restart(gradwell, embedded):
    launcher = follow(embedded, "--batch-size=16")
    launcher.says("the first file of logs")
    write(gradwell, "nothing.csv", 0)
    write(gradwell, "b.csv", 2000)
    launcher.says("2,000 rows trained")
    launcher.send(signal.SIGINT)
    assert "wrote model.safetensors" in launcher.ends(128 + signal.SIGINT)
    assert predictions(gradwell) == [1, 0]

    assert "was not trained so" in gradwell.refuse(
        "train", "logs", "--follow", "--checkpoint-dir=saved", "--ignore=city"
    )
    (gradwell.directory / "logs" / "b.csv").unlink()
    launcher = follow(embedded, "--json")
    launcher.says("following logs (batch size 16)")
    write(gradwell, "c.csv", 16, likes=(2, 3))
    launcher.says("16 rows trained")
    assert losses(launcher)[0] > 2  # It is from before those rows were trained on.
    write(gradwell, "a.csv", 6000, likes=(2, 3))
    launcher.says("6,016 rows trained")
    gradwell.run("stop", "train", "--cluster", embedded.address)
    assert json.loads(launcher.ends().splitlines()[-1])["rows"] == 6016
    assert predictions(gradwell) == [0, 1]
    assert "give --follow" in gradwell.refuse("train", "logs", "--checkpoint-dir=saved")


def test_rows_and_files_that_do_not_fit_are_set_aside(gradwell, embedded):
    write(gradwell, "a.csv", 300)
    launcher = follow(embedded)
    launcher.says("300 rows trained")
    gradwell.write("logs/b.csv", "city,bought\nc0,1\nc9,maybe\nc1\nc1,1\n")
    gradwell.write("logs/c.csv", "town,bought\nc0,1\n")
    launcher.says("302 rows trained")
    until(lambda: embedded.status()["datasets"][0]["set_aside"] == 3)
    text = gradwell.run("status", "--cluster", embedded.address).stdout
    assert "logs/b.csv line" in text
    assert 'no column "city"' in text


def test_it_goes_on_from_passes_over_the_same_files(gradwell, embedded):
    write(gradwell, "a.csv", 500)
    gradwell.train("logs", "--checkpoint-dir=saved")
    launcher = follow(embedded, "--batch-size=16")
    write(gradwell, "b.csv", 30_000, likes=(2, 3))
    launcher.says("30,000 rows trained")
    gradwell.run("stop", "train", "--cluster", embedded.address)
    assert "trained on 30,000 rows" in launcher.ends()
    assert predictions(gradwell) == [0, 1]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--follow", "--passes=2"], "no --passes or --holdout"),
        (["--follow", "--holdout=0.1"], "no --passes or --holdout"),
        (["--follow", "--out=logs/model"], "among the files that are followed"),
        (["--settle=1s"], "need --follow"),
    ],
)
def test_what_it_refuses(gradwell, flags, words):
    write(gradwell, "a.csv", 50)
    assert words in gradwell.refuse("train", "logs", *flags)
