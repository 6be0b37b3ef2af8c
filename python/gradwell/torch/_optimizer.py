"""The optimizer that stands in for the servers' own."""

import contextlib
import dataclasses
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import torch

import gradwell as gw
from gradwell import _arguments
from gradwell._arrays import Array
from gradwell._dataset import handle_of
from gradwell._errors import InvalidArgument
from gradwell._optimizers import optimizer_settings
from gradwell._parameters import Operand, update
from gradwell.torch._dense import DenseLink, dense_links
from gradwell.torch._hooks import ZeroGrad
from gradwell.torch._modules import TableModule, modules_by_table, shared_setting
from gradwell.torch._opening import open_parameters
from gradwell.torch._pipeline import Item, Overlapped, Pipeline
from gradwell.torch._prefetch import Prefetch, Wanted
from gradwell.torch._rates import Group, RateChanges
from gradwell.torch._table import TableLink, gradients_to_push, holding_gradients
from gradwell.torch._weights import Weights, taking_over


class Optimizer(torch.optim.Optimizer):
    """Creates or opens a model's parameters on the servers, and pushes their gradients.

    `dense` trains the model's own parameters, by their state_dict() names; with None, they and
    its buffers are left to a local optimizer. `sparse` trains the tables that have no optimizer of
    their own. Each of `groups` is a dict of some "params", and either their "optimizer" or
    arguments of `dense` to replace, such as "lr". `param_groups` has those, then the other dense
    parameters, then one group for each table. Each starts with the rate that is in force.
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
            rule_of = {link: rule for rule, members in dense_groups for link in members}
            tables = open_parameters(
                client, {link: rule_of.get(link) for link in links}, modules, rules
            )

        self._tables = {name: self._link_to(table, modules[name]) for name, table in tables.items()}
        described = [
            Group([link.remote for link in members], rule, params=[link.local for link in members])
            for rule, members in dense_groups
        ]
        for name, table in tables.items():
            described.append(Group([table], rules[name], params=[], table=name))
            for module in modules[name]:
                module._link = self._tables[name]
        super().__init__(described, {})
        for group, link in zip(
            self.param_groups[len(dense_groups) :], self._tables.values(), strict=True
        ):
            group["params"] = link.touched
        self._groups = described
        self._pipeline: Callable[[], Overlapped[Any] | None] = lambda: None
        self._weights = Weights(client, model, links)
        self._weights.pull()
        for part in model.modules():
            for name in modules_by_table(part):
                ZeroGrad.extend(part, self._tables[name].clear_gradients)

    def _link_to(self, table: gw.Table, modules: list[TableModule]) -> TableLink:
        """A module that is in two models has one set of gradients, as a parameter would."""
        for link in (module._link for module in modules):
            if link is not None and link.table._connection is table._connection:
                return link
        return TableLink(table)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        if hasattr(self, "_groups"):
            raise InvalidArgument(
                "a parameter's optimizer is fixed when it is created: pass groups="
            )
        super().add_param_group(param_group)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Takes its rates. The optimizer's state is on the servers."""
        super().load_state_dict(state_dict)
        for own, loaded in zip(self._groups, self.param_groups, strict=True):
            own.update(loaded)
        self.param_groups = list(self._groups)

    def prefetch(self, ids: Wanted) -> None:
        """Pulls the dense weights, and the rows of {module: ids, collection: features}, at once.

        Lookups among those ids then need no round trip, until the next step or prefetch.
        """
        rows = Prefetch(ids, set(self._tables.values()))
        self._weights.pull_beside(rows.plan())
        self._forget_rows()
        rows.hold()

    def pipeline(self, data: Iterable[Item], ids: Callable[[Item], Wanted]) -> Iterable[Item]:
        """Yields the data's batches, with their pulls and pushes on a background thread.

        >>> for batch in optimizer.pipeline(data, ids=lambda batch: {bags: batch.columns}):
        ...     optimizer.zero_grad()
        ...     loss(model, batch).backward()
        ...     optimizer.step(batch=batch)

        `ids` gives what `prefetch` takes. In the loop, `step` does not wait, and a batch's weights
        may lack the step before it. A push that fails raises its error from the loop's next turn
        or its end, and counts against its own batch. Under "sync" nothing runs ahead.
        """
        if not callable(ids):
            _arguments.refuse("ids", "a function of a batch", ids)
        if not hasattr(data, "__iter__") and not hasattr(data, "__getitem__"):
            _arguments.refuse("data", "a dataset, a loader or another iterable", data)
        return Pipeline(self, self._client._connection, data, ids)

    def _plan_pull(self, ids: Wanted) -> "_Pull":
        return _Pull(self, Prefetch(ids, set(self._tables.values())))

    def _defer_pushes_to(self, loop: Overlapped[Any]) -> None:
        self._pipeline = weakref.ref(loop)

    def _refresh(self) -> None:
        self._forget_rows()
        self._weights.pull_if_stale()

    def pull(self) -> None:
        """Brings the dense weights up to date now, as the first forward after a step does."""
        self._forget_rows()
        self._weights.pull()

    def zero_grad(self, set_to_none: bool = True) -> None:
        self._clear_row_gradients()
        super().zero_grad(set_to_none)

    def clip_grad_norm_(self, max_norm: float, norm_type: float = 2.0) -> torch.Tensor:
        """torch.nn.utils.clip_grad_norm_, over the dense parameters and the rows together."""
        with holding_gradients(self._tables):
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
        with holding_gradients(self._tables):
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
        pipeline = self._pipeline()
        defers = pipeline is not None and pipeline.takes_pushes()
        rates = RateChanges(self._client._connection, self._groups)
        if rates and not defers:
            self._client._connection.settle()
            rates.send()
            rates.note_sent()
        self._forget_rows()
        with contextlib.nullcontext() if scale is None else self._unscaled(scale):
            rows = gradients_to_push(self._tables.values())
            if pipeline is not None and defers:
                pipeline.defer(self._take_push(rates, rows, batch), has_batch=batch is not None)
                rates.note_sent()
            else:
                self._weights.push_beside(rows, batch)

    def _take_push(
        self, rates: RateChanges, rows: list[Operand], batch: gw.Batch | None
    ) -> Callable[[], None]:
        """The step as it is now, for any thread to send."""
        connection = self._client._connection
        gradients, assignments = self._weights.take_push()
        handle = None if batch is None else handle_of(batch)

        def send() -> None:
            rates.send()
            update(connection, [*gradients, *rows], assignments, batch=handle)

        return send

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

    def _with_gradients(self) -> list[torch.Tensor]:
        groups = self.param_groups
        return [each for group in groups for each in group["params"] if each.grad is not None]

    def _clear_row_gradients(self) -> None:
        for link in self._tables.values():
            link.clear_gradients()

    def _forget_rows(self) -> None:
        for link in self._tables.values():
            link.forget_rows()


class _Pull:
    """A prefetch that may run on another thread, into arrays that the model is not using."""

    def __init__(self, optimizer: Optimizer, rows: Prefetch) -> None:
        self._optimizer = optimizer
        self._rows = rows
        self._dense: list[Array] = []

    def run(self) -> None:
        dense = self._optimizer._weights.plan_pull()
        outputs = [*dense, *self._rows.plan(pools=True)]
        self._dense = update(self._optimizer._client._connection, outputs=outputs)[: len(dense)]

    def has_same_ids(self) -> bool:
        return self._rows.has_same_ids()

    def deliver(self) -> None:
        self._optimizer._weights.deliver(self._dense)
        self._optimizer._forget_rows()
        self._rows.hold()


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
