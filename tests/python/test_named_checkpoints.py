"""Checkpoints that are kept, and going back to one."""

import pytest
from days import count, counts_of

import gradwell as gw


def test_named_checkpoints_and_the_last_two_ends_outlast_the_others(days):
    ends = []
    for day in range(4):
        with days.day() as client:
            count(client, client.dataset(f"day {day}", 1))
            if day == 0:
                named = client.checkpoint(name="first day")
        ends.append(max(days.directory.glob("checkpoint-*")))
    with days.day() as client:
        batches = iter(client.dataset("today", 9, 1))
        for _ in range(6):
            count(client, [next(batches)])
            client.checkpoint()
    assert [(end / "manifest.json").exists() for end in ends] == [False, False, True, True]
    for path, total in [(named, 1), (days.directory / "first day", 1), (ends[2], 3)]:
        with days.day(checkpoint_dir=None, restore=path) as client:
            assert counts_of(client, 1) == [total]


def test_a_name_is_refused_until_it_is_deleted(days):
    def command(*flags, status=0):
        return days.gradwell.run(
            "checkpoint", "--cluster", days.cluster.address, *flags, status=status
        )

    with days.day() as client:
        client.tensor("w", [0.0])
        path = client.checkpoint(name="a")
        for each in (client, days.connect()):
            with pytest.raises(gw.InvalidArgument, match='"a" is taken'):
                each.checkpoint(name="a")
        for name in ("", "a/b", "..", "two\nlines"):
            with pytest.raises(gw.InvalidArgument, match="a checkpoint's name is"):
                client.checkpoint(name=name)
        assert "is taken" in command("--name=a", status=2).stderr
        second = command("--name=b").stdout.strip()
        listed = [line.split("\t")[::2] for line in command("--list").stdout.splitlines()]
        assert listed == [[path, "a"], [second, "b"]]
        command("--delete=a")
        assert path not in command("--list").stdout
        assert 'is named "a"' in command("--delete=a", status=2).stderr
        assert client.checkpoint(name="a") > second
    listed = days.gradwell.run("checkpoint", "--checkpoint-dir", days.directory, "--list").stdout
    assert f"{second}\t" in listed


def test_a_later_day_under_sync_takes_a_checkpoint_while_only_one_shard_has_opened_a_round(days):
    with days.day() as client:
        weight = client.tensor("w", [0.0], gw.SGD(lr=1))
        for day in ("first", "second"):
            for batch in client.dataset(day, 2, 1, consistency="sync", round_size=1):
                weight.pull()
                client.checkpoint()
                client.push({weight: [-1.0]}, batch=batch)
        assert weight.pull() == 4


def test_going_back_in_the_same_etcd_forgets_the_bad_days(days, on_etcd, tmp_path):
    def day(number, *flags):
        flags = ["--servers=1", "--shards=4", f"--checkpoint-dir={days.directory}", *flags]
        launcher = on_etcd.launch(
            "run", *flags, "sh", "-c", "echo up; until rm go; do sleep .1; done"
        )
        launcher.says("] up")
        with gw.connect(on_etcd.address) as client:
            for hour in range(12 if number == 2 else 0):
                count(
                    client,
                    client.dataset(f"hour {hour}", 1),
                    client.table("hours", 1, gw.SGD(lr=1)),
                )
            count(client, client.dataset("d", tmp_path / "*.csv"))
            with client.once("save") as mine:
                result = mine, counts_of(client, 4), client.table("hours", 1, gw.SGD(lr=1)).steps
            if number == 1:
                client.checkpoint(name="good")
        days.gradwell.write("go", "")
        launcher.ends()
        return result

    days.write("1.csv", [0])
    day(1)
    days.write("2.csv", [3, 3])
    assert day(2) == (True, [1, 0, 0, 2], 12)
    days.write("2.csv", [1])
    assert day(2, f"--restore={days.directory}/good") == (True, [1, 1, 0, 0], 12)
