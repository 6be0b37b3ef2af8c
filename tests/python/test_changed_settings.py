"""Rates, decay and retention follow the code, and schedules follow the data."""

import contextlib
import itertools

import numpy as np
import pytest
import torch
from days import count, counts_of

import gradwell as gw
import gradwell.torch as gwt

TO_ZERO = [(0, 1.0), (4, 0.0)]


def step_of(parameter):
    """How far a gradient of -1 moves it."""
    before = parameter.pull().item()
    parameter.push([-1.0])
    return pytest.approx(parameter.pull().item() - before)


def test_a_schedule_that_has_run_out_is_an_error_that_names_per_dataset(days):
    def train(client, name, **options):
        table = client.table("counts", 1, gw.SGD(gw.Schedule(TO_ZERO, **options)))
        count(client, client.dataset(name, 4, batch_size=1, shuffle=False), table)

    with days.day() as client:
        train(client, "day 1")
    with days.day() as client:
        with pytest.raises(gw.InvalidArgument, match=r"4 steps on earlier data.*per_dataset"):
            train(client, "day 2")
        train(client, "day 2", per_dataset=True)
        assert counts_of(client, 4) == [2, 1.5, 1, 0.5]
        assert client.get_table("counts").steps == 8


def test_a_schedule_may_span_datasets_or_start_on_a_new_parameter_and_be_resumed(client, other):
    long = client.table("long", 1, gw.SGD(gw.Schedule([(0, 1.0), (8, 0.0)])))
    for name in "ab":
        count(client, client.dataset(name, 4, batch_size=1), long)
    for each in (client, other):
        late = each.table("late", 1, gw.SGD(gw.Schedule([TO_ZERO[0], (2, 0.0)])))
        batches = iter(each.dataset("c", 4, batch_size=1))
        count(each, [next(batches)], late)
        del batches
    assert (long.steps, late.steps) == (8, 2)


@pytest.mark.parametrize("consistency", ["async", "ssp", "sync"])
def test_a_per_dataset_schedule_starts_again_with_new_files_and_not_with_a_resume(
    days, consistency
):
    def train(client, batches):
        tensor = client.tensor("w", [0.0], gw.SGD(gw.Schedule(TO_ZERO, per_dataset=True)))
        pattern = days.gradwell.directory / "*.csv"
        data = client.dataset("d", pattern, 1, consistency=consistency, round_size=1)
        for _, batch in zip(range(batches), data, strict=False):
            client.push({tensor: [-1.0]}, batch=batch)

    days.write("1.csv", range(4))
    for batches in (3, 9):
        with days.day() as client:
            train(client, batches)
    days.write("2.csv", range(4))
    with days.day() as client:
        train(client, 9)
        assert client.get_tensor("w").pull() == 2 * (1 + 0.75 + 0.5 + 0.25)


def test_changed_code_wins_and_the_same_code_undoes_no_set_lr(days, capfd):
    with days.day() as client:
        client.tensor("w", [0.0], gw.SGD(lr=1)).set_lr(0.5)
    with days.day() as client:
        assert step_of(client.tensor("w", [0.0], gw.SGD(lr=1))) == 0.5
    with days.day() as client:
        assert step_of(client.tensor("w", [0.0], gw.SGD(lr=1, clip_value=0.5))) == 0.25
    with days.day() as client:
        weight = client.tensor("w", [0.0], gw.SGD(lr=2))
        assert (weight.lr, step_of(weight)) == (2, 2)
    assert 'changes lr from 1 to 2, clip_value from 0.5 to 0 for "w"' in capfd.readouterr().err


def test_a_reader_changes_nothing_and_a_second_trainer_must_agree(client, other):
    weight = client.tensor("w", [0.0], gw.SGD(lr=1))
    weight.push([-1.0])
    rival = other.tensor("w", [0.0], gw.SGD(lr=3))
    assert rival.pull() == 1
    with pytest.raises(gw.InvalidArgument, match=r"other settings.*lr from 1 to 3"):
        rival.push([-1.0])
    assert step_of(weight) == 1
    client.close()
    assert step_of(rival) == 3


def test_one_program_may_move_on_to_other_settings(client, other):
    for rate in (1, 2):
        for each in (client, other):
            assert step_of(each.tensor("w", [0.0], gw.SGD(lr=rate))) == rate


def test_momentum_can_be_added_and_taken_away(days):
    for momentum, steps in [(0, [1, 1]), (0.5, [1, 1.5]), (0.25, [1.375, 1.34375]), (0, [1, 1])]:
        with days.day() as client:
            rule = gw.SGD(lr=1, momentum=momentum)
            weight, table = client.tensor("w", [0.0], rule), client.table("t", 1, rule)
            for step in steps:
                table.push([7], [[-1.0]])
                assert step_of(weight) == step
            assert table.pull([7]).item() == weight.pull().item()


def test_retention_can_be_added_changed_and_taken_away(days):
    def push(client, ids, **retention):
        table = client.table("t", 2, gw.Adagrad(lr=1), **retention)
        table.push(ids, np.ones((len(ids), 2)))
        return table

    with days.day() as client:
        push(client, np.arange(1000))
    with days.day() as client:
        table = push(client, np.arange(20), max_rows=100)
        assert len(table) == 100
        assert np.allclose(table.pull(np.arange(20)), -1 - 0.5**0.5)
    with days.day() as client:
        assert len(push(client, np.arange(10), expire_after=1)) == 10
    with days.day() as client:
        assert len(push(client, np.arange(500, 700))) == 210
    days.gradwell.run("export", days.directory, "model.safetensors")
    assert len(gw.load_model(days.gradwell.directory / "model.safetensors")["t"]) == 210


def make_optimizer(client, rate):
    model = torch.nn.Linear(1, 1, bias=False)
    optimizer = gwt.Optimizer(client, model, dense=gw.SGD(lr=rate))

    def step(batch=None):
        before = client.get_tensor("weight").pull().item()
        optimizer.zero_grad()
        (-model(torch.ones(1))).backward()
        optimizer.step(batch=batch)
        return pytest.approx(client.get_tensor("weight").pull().item() - before, abs=1e-5)

    return optimizer, step


def test_param_groups_show_the_rate_in_force(days):
    with days.day() as client:
        optimizer, step = make_optimizer(client, 1.0)
        optimizer.param_groups[0]["lr"] = 0.5
        step()
    for rate, in_force in [(1.0, 0.5), (0.25, 0.25)]:
        with days.day() as client:
            optimizer, step = make_optimizer(client, rate)
            assert optimizer.param_groups[0]["lr"] == in_force == step()


def test_a_restarted_trainers_scheduler_never_takes_the_rate_back(client, other):
    def rates(each, steps):
        optimizer, step = make_optimizer(each, 1.0)
        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 2, gamma=0.1)
        return [(step(), scheduler.step())[0] for _ in range(steps)]

    assert rates(client, 5) == [1, 1, 0.1, 0.1, 0.01]
    assert rates(other, 7) == [0.01] * 6 + [0.001]


def test_a_scheduler_starts_again_on_the_next_days_data(days):
    for name in ("day 1", "day 2"):
        with days.day() as client:
            optimizer, step = make_optimizer(client, 1.0)
            scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, total_iters=2)
            for batch in client.dataset("the same each day", 1):
                batch.skip()
            data = client.dataset(name, 3, batch_size=1)
            assert [(step(batch), scheduler.step())[0] for batch in data] == [1, 0.5, 0]
    with days.day() as client:
        optimizer, step = make_optimizer(client, 1.0)
        assert optimizer.param_groups[0]["lr"] == 1
        assert [step(batch) for batch in client.dataset("no scheduler", 1)] == [1]
        optimizer.param_groups[0]["lr"] = 0.25
        step()
    with days.day() as client:
        _, step = make_optimizer(client, 1.0)
        assert [step(batch) for batch in client.dataset("still none", 1)] == [0.25]


def test_a_scheduler_that_spans_two_datasets_is_not_taken_back_by_a_restart(client, other):
    def rates(each, steps):
        optimizer, step = make_optimizer(each, 1.0)
        scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
        batches = itertools.chain(
            each.dataset("a", 2, 1), each.dataset("b", 9, 1, batches_per_task=1)
        )
        return [(step(batch), scheduler.step())[0] for batch in itertools.islice(batches, steps)]

    assert rates(client, 3) == [1, 0.5, 0.25]
    assert rates(other, 2) == [0.25, 0.25]


def test_a_batch_that_comes_back_keeps_its_place_in_a_shorter_schedule(days):
    def train(client, bad):
        data = client.dataset("d", days.gradwell.directory / "*.csv", 1, shuffle=False)
        rate = gw.Schedule([(0, 1), (data.steps, 0)], per_dataset=True)
        table = client.table("counts", 1, gw.SGD(rate))
        for _ in range(9):
            with contextlib.suppress(ZeroDivisionError, gw.Error):
                for batch in data:
                    1 / (int(batch.columns["n"][0]) - bad)
                    count(client, [batch], table)
        return counts_of(client, 8)[4]

    for name, rows, bad, result in [("1.csv", range(8), 4, 0), ("2.csv", [8, 9], -1, 0.5)]:
        days.write(name, rows)
        with days.day() as client:
            assert train(client, bad) == result
