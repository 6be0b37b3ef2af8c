"""The optimizer that stands in for the servers' own."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch

import gradwell as gw
from gradwell import _arguments, _core
from gradwell._arrays import Array, ArrayLike
from gradwell._dataset import handle_of
from gradwell._errors import InvalidArgument, Superseded
from gradwell._optimizers import optimizer_settings, rate_text
from gradwell._parameters import Operand, Parameter
from gradwell.torch._dense import DenseLink, dense_links
from gradwell.torch._hooks import ZeroGrad
from gradwell.torch._modules import TableModule, modules_by_table, shared_setting
from gradwell.torch._staging import finish_copies
from gradwell.torch._table import TableLink
from gradwell.torch._weights import Weights, taking_over


class Optimizer(torch.optim.Optimizer):
    """Creates or opens a model's parameters on the servers, and pushes their gradients.

    `dense` trains the model's own parameters, by their state_dict() names; with None, they and
    its buffers are left to a local optimizer. `sparse` trains the tables that have no optimizer of
    their own. Each of `groups` is a dict of some "params", and either their "optimizer" or
    arguments of `dense` to replace, such as "lr". `param_groups` has those, then the other dense
    parameters, then one group for each table.
    """

    # GradScaler then calls step() after an overflow too, with `found_inf` and `grad_scale` set.
    _step_supports_amp_scaling = True

    def __init__(
        self,
        client: gw.Client,
        model: torch.nn.Module,
        dense: gw.Optimizer | None = None,
        sparse: gw.Optimizer | None = None,
        *,
        groups: Iterable[Mapping[str, Any]] = (),
    ) -> None:
        self._client = _arguments.instance("client", client, gw.Client)
        _arguments.instance("model", model, torch.nn.Module)
        optimizer_settings(dense)
        optimizer_settings(sparse)
        groups = _arguments.listed("groups", groups)
        trains_dense = dense is not None or bool(groups)
        with taking_over(model) if trains_dense else contextlib.nullcontext():
            links = list(dense_links(model)) if trains_dense else []
            dense_groups = _group(links, dense, groups)
            modules = modules_by_table(model)
            if not links and not modules:
                raise InvalidArgument(
                    "there is nothing to train: pass dense=, or a model with tables"
                )
            rules = {name: _rule_of(sharers, sparse) for name, sharers in modules.items()}
            tables = self._open(links, dense_groups, modules, rules)

        self._tables = {name: self._link_to(table, modules[name]) for name, table in tables.items()}
        self._members: list[list[Parameter]] = []
        described: list[dict[str, Any]] = []
        for rule, members in dense_groups:
            self._members.append([link.remote for link in members])
            described.append({"params": [link.local for link in members], "lr": _first_rate(rule)})
        for name, table in tables.items():
            self._members.append([table])
            described.append({"params": [], "lr": _first_rate(rules[name]), "table": name})
            for module in modules[name]:
                module._link = self._tables[name]
        super().__init__(described, {})
        for group, link in zip(
            self.param_groups[len(dense_groups) :], self._tables.values(), strict=True
        ):
            group["params"] = link.touched
        self._rates = [group["lr"] for group in self.param_groups]
        self._weights = Weights(client, model, links)
        self._weights.pull()
        if modules:
            ZeroGrad.extend(model, self._clear_row_gradients)

    def _link_to(self, table: gw.Table, modules: list[TableModule]) -> TableLink:
        """A module that is in two models has one set of gradients, as a parameter would."""
        for link in (module._link for module in modules):
            if link is not None and _live(link)._client is table._client:
                return link
        connection = self._client._connection
        return TableLink(table, lambda: connection.waits)

    def _open(
        self,
        links: list[DenseLink],
        dense_groups: list[tuple[gw.Optimizer, list[DenseLink]]],
        modules: dict[str, list[TableModule]],
        rules: dict[str, gw.Optimizer],
    ) -> dict[str, gw.Table]:
        """As one unit, so that all the initial weights are one trainer's."""
        client = self._client
        rule_of = {link: rule for rule, members in dense_groups for link in members}
        settings = {
            name: {
                "init": shared_setting(sharers, "init") or gw.Normal(),
                **{
                    key: shared_setting(sharers, key)
                    for key in ("dim", "min_count", "expire_after", "max_rows")
                },
            }
            for name, sharers in modules.items()
        }

        def open_all() -> dict[str, gw.Table]:
            for link in links:
                initial = link.stage(link.local)
                finish_copies([link.local.device])
                link.remote = client.tensor(link.name, initial, rule_of.get(link))
                link.remote._handle.pull_exactly()  # The module may save it, or assign it back.
            return {
                name: client.table(name, optimizer=rules[name], **own)
                for name, own in settings.items()
            }

        names = "\n".join(sorted([*modules, *(link.name for link in links)]))
        while not client._handle.is_initializing():
            try:
                with client.initialize(group=f"torch {gw.hash(names)}"):
                    return open_all()
            except Superseded:
                continue
        return open_all()

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        if hasattr(self, "_rates"):
            raise InvalidArgument(
                "a parameter's optimizer is fixed when it is created: pass groups="
            )
        super().add_param_group(param_group)

    def prefetch(self, ids: Mapping[Any, ArrayLike] | Iterable[tuple[Any, ArrayLike]]) -> None:
        """Pulls the rows of {module: ids}, and the dense weights, in one round trip.

        Lookups among those ids then need none, until the next step or prefetch.
        """
        wanted: dict[TableLink, list[Array]] = {}
        for module, given in _arguments.pairs("what is prefetched", ids):
            link = module._link if isinstance(module, TableModule) else None
            if link is None or link not in self._tables.values():
                _arguments.refuse("what is prefetched", "an embedding of this model", module)
            wanted.setdefault(link, []).append(module._ids_of(given).ravel())
        distinct = {link: np.unique(np.concatenate(parts)) for link, parts in wanted.items()}
        pulled = self._weights.pull_beside(
            [(_live(link), each, None) for link, each in distinct.items()]
        )
        self._forget_rows()
        for (link, each), rows in zip(distinct.items(), pulled, strict=True):
            link.hold(each, rows)

    def pull(self) -> None:
        """Brings the dense weights up to date now, as the first forward after a step does."""
        self._forget_rows()
        self._weights.pull()

    def zero_grad(self, set_to_none: bool = True) -> None:
        self._clear_row_gradients()
        super().zero_grad(set_to_none)

    def clip_grad_norm_(self, max_norm: float, norm_type: float = 2.0) -> torch.Tensor:
        """torch.nn.utils.clip_grad_norm_, over the dense parameters and the rows together."""
        for link in self._tables.values():
            link.merge_gradients()
        tensors = [each for each in self._with_gradients() if each.numel() > 0]
        return torch.nn.utils.clip_grad_norm_(tensors, max_norm, norm_type)

    def step(
        self, closure: Callable[[], Any] | None = None, *, batch: gw.Batch | None = None
    ) -> Any:
        """Pushes all gradients at once, as the batch's one update if there is a batch.

        Rates that were changed in `param_groups` are set first, and stay set if the push fails.
        """
        if batch is not None:
            handle_of(batch)
        if closure is not None and not callable(closure):
            _arguments.refuse("closure", "a function (give a batch as batch=)", closure)
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        warn_under_sync = self._client._connection.warn_under_sync
        if batch is None:
            warn_under_sync("a step has no batch", "put all models in one Optimizer")
        if hasattr(self, "found_inf"):
            warn_under_sync("each trainer's GradScaler has a scale of its own", "use bfloat16")
        # GradScaler leaves these behind if this raises.
        overflowed, scale = getattr(self, "found_inf", False), getattr(self, "grad_scale", None)
        try:
            if not overflowed:
                self._push(batch, scale)
            elif batch is not None:
                batch.skip()
        except BaseException:
            vars(self).pop("found_inf", None)
            vars(self).pop("grad_scale", None)
            raise
        self._clear_row_gradients()
        return loss

    @torch.no_grad()
    def _push(self, batch: gw.Batch | None, scale: torch.Tensor | None) -> None:
        self._send_rates()
        self._forget_rows()
        with contextlib.nullcontext() if scale is None else self._unscaled(scale):
            rows: list[Operand] = [
                (_live(link), *gradients)
                for link in self._tables.values()
                if (gradients := link.gradients_to_push()) is not None
            ]
            self._weights.push_beside(rows, batch)

    @contextlib.contextmanager
    def _unscaled(self, scale: torch.Tensor) -> Iterator[None]:
        """After an error the gradients are scaled again, since a repeated step divides again."""
        divided = []
        try:
            for tensor in self._with_gradients():
                assert tensor.grad is not None
                divided.append(tensor.grad.div_(scale.to(tensor.device)))
            yield
        except BaseException:
            for gradient in divided:
                gradient.mul_(scale.to(gradient.device))
            raise

    def _send_rates(self) -> None:
        """Those that a scheduler, or the user, has changed in `param_groups`."""
        for group in self.param_groups:
            for setting in group.keys() & {"betas", "eps", "momentum", "weight_decay"}:
                raise InvalidArgument(f'a group\'s "{setting}" is fixed: only its "lr" can change')
        rates = [group["lr"] for group in self.param_groups]
        changed = [
            (member._handle, rate_text(rate.item() if isinstance(rate, torch.Tensor) else rate))
            for rate, before, members in zip(rates, self._rates, self._members, strict=True)
            if rate != before
            for member in members
        ]
        if changed:
            self._client._connection.warn_under_sync(
                "a trainer has set a rate", "give the optimizer lr=gradwell.Schedule(...)"
            )
            _core.set_rates(self._client._handle, changed)
        self._rates = [each.item() if isinstance(each, torch.Tensor) else each for each in rates]

    def _with_gradients(self) -> list[torch.Tensor]:
        groups = self.param_groups
        return [each for group in groups for each in group["params"] if each.grad is not None]

    def _clear_row_gradients(self) -> None:
        for link in self._tables.values():
            link.clear_gradients()

    def _forget_rows(self) -> None:
        for link in self._tables.values():
            link.forget_rows()


def _live(link: TableLink) -> gw.Table:
    assert isinstance(link.source, gw.Table)
    return link.source


def _first_rate(rule: gw.Optimizer) -> float:
    return rule.lr.points[0][1] if isinstance(rule.lr, gw.Schedule) else rule.lr


def _rule_of(modules: list[TableModule], sparse: gw.Optimizer | None) -> gw.Optimizer:
    if any(
        each._link is not None and not isinstance(each._link.source, gw.Table) for each in modules
    ):
        raise InvalidArgument(
            f'"{modules[0].name}" reads a file: to train on from it, use Client.load'
        )
    rule: gw.Optimizer | None = shared_setting(modules, "optimizer") or sparse
    if rule is None:
        raise InvalidArgument(f'"{modules[0].name}" has no optimizer: pass sparse=, or give it one')
    return rule


def _group(
    links: list[DenseLink], dense: gw.Optimizer | None, groups: list[Mapping[str, Any]]
) -> list[tuple[gw.Optimizer, list[DenseLink]]]:
    """A frozen parameter gets an optimizer too, so that it can be thawed."""
    left = {
        id(link.local): link
        for link in links
        if isinstance(link.local, torch.nn.Parameter) and link.local.is_floating_point()
    }
    grouped = []
    for group in groups:
        if not isinstance(group, Mapping) or not isinstance(group.get("params"), Iterable):
            _arguments.refuse("a group", 'a dict with "params"', group)
        changes = dict(group)
        params, rule = changes.pop("params"), changes.pop("optimizer", dense)
        if not optimizer_settings(rule):
            raise InvalidArgument('a group needs an "optimizer" where there is no dense one')
        for unknown in changes.keys() - {field.name for field in dataclasses.fields(rule)}:
            raise InvalidArgument(f"a group has {unknown!r}, which {type(rule).__name__} does not")
        params = [params] if isinstance(params, torch.Tensor) else list(params)
        if not {id(each) for each in params} <= left.keys() or len(set(params)) < len(params):
            raise InvalidArgument("a group's params must be the model's, and each in one group")
        grouped.append(
            (dataclasses.replace(rule, **changes), [left.pop(id(each)) for each in params])
        )
    if dense is not None and left:
        grouped.append((dense, list(left.values())))
    elif any(link.local.requires_grad for link in left.values()):
        raise InvalidArgument(f'"{next(iter(left.values())).name}" is in no group: pass dense=')
    return grouped
