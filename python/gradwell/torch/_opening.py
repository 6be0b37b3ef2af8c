"""Creates a model's parameters on the servers, or opens them if they exist."""

from collections.abc import Mapping

import numpy as np
import torch

import gradwell as gw
from gradwell import _core
from gradwell._errors import InvalidArgument, Superseded, warn
from gradwell.torch._dense import DenseLink
from gradwell.torch._modules import TableModule, shared_setting
from gradwell.torch._staging import finish_copies
from gradwell.torch._table import HOW_TO_KEEP_ROWS

_FLOATS_AT_ONCE = 2**21


def open_parameters(
    client: gw.Client,
    dense: Mapping[DenseLink, gw.Optimizer | None],
    modules: Mapping[str, list[TableModule]],
    rules: Mapping[str, gw.Optimizer],
) -> dict[str, gw.Table]:
    """Gives each link its remote, and returns the tables.

    They are made as one unit, so that all the initial weights are one trainer's, and no trainer
    sees a table before it has them.
    """
    settings = {
        name: {
            "init": shared_setting(sharers, "init") or gw.Normal(),
            **{
                key: shared_setting(sharers, key)
                for key in ("dim", "min_count", "expire_after", "max_rows", "storage")
            },
        }
        for name, sharers in modules.items()
    }

    def open_all() -> dict[str, gw.Table]:
        for link, rule in dense.items():
            initial = link.stage(link.local)
            finish_copies([link.local.device])
            link.remote = client.tensor(link.name, initial, rule)
            link.remote._handle.pull_exactly()  # The module may save it, or assign it back.
        tables = {}
        for name, own in settings.items():
            table = tables[name] = client.table(name, optimizer=rules[name], **own)
            _carry_rows_over(modules[name], table)
        return tables

    def open_as_a_unit() -> dict[str, gw.Table]:
        names = {*modules, *(link.name for link in dense)}
        group = gw.hash("\n".join(sorted(names)))
        # A group is made only once, so what has been dropped since needs another.
        remade = 0
        while not _core.is_initializing(client._handle):
            try:
                with client.initialize(group=f"torch {group} {remade}") as mine:
                    if mine or names <= set(client.names()):
                        return open_all()
                remade += 1
            except Superseded:
                continue
        return open_all()

    tables = open_as_a_unit()
    for sharers in modules.values():
        for module in sharers:
            module._had_initial_rows |= module._initial_rows is not None
    return tables


def _carry_rows_over(modules: list[TableModule], table: gw.Table) -> None:
    given = [each._initial_rows for each in modules if each._initial_rows is not None]
    may_drop_rows = any(each.expire_after or each.max_rows for each in modules)
    if given and table._handle.is_new():
        _assign(table, given[0])
    elif given and not may_drop_rows and len(table) < len(given[0]):
        warn(
            f'"{table.name}" exists, and was not made from the weights that this model has, which '
            "are left unused (use a new cluster, or another name)"
        )
    elif table._handle.is_new() and any(each._lost_rows and not each._link for each in modules):
        raise InvalidArgument(
            f'this model was pickled without the rows of "{table.name}", and the cluster has none '
            f"({HOW_TO_KEEP_ROWS})"
        )
    elif table._handle.is_new() and any(each._had_initial_rows for each in modules):
        warn(
            f'"{table.name}" starts from new rows, since its weights went to an earlier cluster '
            "(save them there, and load them here)"
        )


def _assign(table: gw.Table, rows: torch.Tensor) -> None:
    step = max(_FLOATS_AT_ONCE // table.dim, 1)
    for first in range(0, len(rows), step):
        part = rows[first : first + step]
        table.assign(np.arange(first, first + len(part)), part.float())
