"""Keeps a model's dense weights as fresh as its next forward needs, in few round trips."""

import contextlib
import threading
import weakref
from collections.abc import Iterator, Sequence

import torch

from gradwell._arrays import Array
from gradwell._client import Client
from gradwell._connection import Rounds
from gradwell._dataset import Batch, handle_of
from gradwell._errors import InvalidArgument
from gradwell._parameters import Operand, update
from gradwell.torch._dense import DenseLink
from gradwell.torch._hooks import Hook, InnerHook
from gradwell.torch._staging import finish_copies

_in_charge: weakref.WeakKeyDictionary[torch.nn.Module, weakref.ref["Weights"]] = (
    weakref.WeakKeyDictionary()
)


@contextlib.contextmanager
def taking_over(model: torch.nn.Module) -> Iterator[None]:
    """Takes a model's weights from any earlier Optimizer, whose client may no longer work.

    That one gets them back if the block raises.
    """
    earlier = _in_charge.pop(model)() if model in _in_charge else None
    if earlier is not None:
        earlier._is_released = True
    try:
        yield
    except BaseException:
        if earlier is not None:
            earlier._is_released = False
            _in_charge[model] = weakref.ref(earlier)
        raise


class Weights:
    """After a step the weights are stale, and the next forward of any module pulls them. If the
    model itself is never called, a weight may be read before that, so then each step pulls them."""

    def __init__(self, client: Client, model: torch.nn.Module, links: list[DenseLink]) -> None:
        self._client = client
        self._links = links
        self._fresh_at: int | None = None
        # Whether the model itself was called since the last step, and in that step.
        self._was_asked = False
        self._was_last_asked = False
        self._pulls_before_batch = False
        self._awaits_step = False
        self._thread = threading.get_ident()
        self._is_released = False
        self._assigned: list[DenseLink] = []  # By a push that was taken and may not have arrived.
        if not links:
            return
        _in_charge[model] = weakref.ref(self)
        client._connection.followers.add(self)
        for module in model.modules():
            if module is model:
                module.register_forward_pre_hook(Hook(self.refresh), prepend=True)
            elif [*module.parameters(), *module.buffers()]:
                module.register_forward_pre_hook(InnerHook(self.pull_if_stale), prepend=True)
            else:
                continue
            module.register_state_dict_pre_hook(Hook(self.pull_if_stale))
            # Or the next forward would overwrite what was loaded.
            module.register_load_state_dict_pre_hook(Hook(self.pull_if_stale))

    def after_wait(self) -> None:
        """So that plain reads of the weights are right too. Another thread may be using them."""
        if self._follows_this_thread():
            self.pull_if_stale()

    def before_batch(self, rounds: Rounds) -> None:
        if not self._follows_this_thread():
            return
        if rounds.is_sync and self._awaits_step:
            self._drop_changes()
        elif rounds.is_sync and (changed := self._changed()):
            self._client._connection.warn_under_sync(
                f'"{changed[0].name}" was changed between batches',
                "change it within one, and evaluate after model.eval()",
            )
        self._pulls_before_batch = rounds.one_at_a_time
        self._awaits_step = True
        if not self._was_last_asked:
            self.pull_if_stale()

    def after_skip(self, rounds: Rounds) -> None:
        if not self._follows_this_thread():
            return
        if rounds.is_sync:
            self._drop_changes()
        self._awaits_step = False
        if not (rounds.one_at_a_time or self._was_asked or self._was_last_asked):
            self.pull_if_stale()

    def _follows_this_thread(self) -> bool:
        return threading.get_ident() == self._thread and not self._is_released

    def _drop_changes(self) -> None:
        """What a batch with no step did to the buffers would otherwise go into the next one's."""
        for link in self._changed():
            link.note_agreed()

    def _changed(self) -> list[DenseLink]:
        return [link for link in self._links if link.must_be_assigned()]

    def _is_stale(self) -> bool:
        return not self._is_released and self._fresh_at != self._client._connection.waits

    def refresh(self) -> None:
        self._was_asked = True
        self.pull_if_stale()

    def pull_if_stale(self) -> None:
        if self._is_stale():
            self.pull()

    def pull(self) -> None:
        self._exchange([], [], self._unchanged(), [], None)

    def pull_beside(self, rows: Sequence[Operand]) -> list[Array]:
        """Pulls those rows, and the weights too if they are stale."""
        self._was_asked = True
        return self._exchange([], [], self._unchanged() if self._is_stale() else None, rows, None)

    def _unchanged(self) -> list[DenseLink]:
        """A pull must not overwrite what the next step is to assign."""
        return [link for link in self._links if not link.must_be_assigned()]

    def plan_pull(self) -> list[Operand]:
        """For a pull on another thread, into arrays of its own."""
        return [(link.remote, None, None) for link in self._links]

    def deliver(self, pulled: Sequence[Array]) -> None:
        """Takes what that pull gave. It may lack the last step, so what that assigned is kept."""
        if self._is_released:
            return
        for link, values in zip(self._links, pulled, strict=True):
            if link not in self._assigned and not link.must_be_assigned():
                link.copy_from(values)
        finish_copies(link.local.device for link in self._links)
        self._assigned = []
        self._fresh_at = self._client._connection.waits

    def take_push(self) -> tuple[list[Operand], list[Operand]]:
        """Copies of the gradients and of what was changed, for a push on another thread."""
        gradients, assignments, self._assigned = self._stage()
        for link in self._assigned:
            link.note_agreed()
        self._fresh_at = None
        self._awaits_step = False
        return _copies(gradients), _copies(assignments)

    def _stage(self) -> tuple[list[Operand], list[Operand], list[DenseLink]]:
        """The gradients, the assignments, and the links of those."""
        if self._is_released:
            raise InvalidArgument("a later Optimizer has taken this one's model over")
        gradients: list[Operand] = [
            (link.remote, None, link.stage(local.grad))
            for link in self._links
            if (local := link.local).requires_grad and local.grad is not None
        ]
        changed = self._changed()
        assignments: list[Operand] = [
            (link.remote, None, link.stage(link.local)) for link in changed
        ]
        finish_copies(link.local.device for link in self._links)
        return gradients, assignments, changed

    def push_beside(self, rows: Sequence[Operand], batch: Batch | None) -> None:
        """Pushes those rows' gradients with the weights' own, and assigns what was changed."""
        gradients, assignments, changed = self._stage()
        # What is being assigned may be sent from the memory that a pull would fill.
        has_round = batch is not None and batch.round is not None
        is_needless = self._was_asked or (has_round and self._pulls_before_batch)
        pulled = None if is_needless else [link for link in self._links if link not in changed]
        self._fresh_at = None
        self._exchange([*gradients, *rows], assignments, pulled, [], batch)
        self._was_last_asked, self._was_asked = self._was_asked, False
        self._awaits_step = False
        self._thread = threading.get_ident()
        for link in changed:
            link.note_agreed()
        if has_round and changed and not is_needless:
            self.pull()  # The next batch starts from its round's buffers, and not from these.

    def _exchange(
        self,
        gradients: Sequence[Operand],
        assignments: Sequence[Operand],
        pulled: list[DenseLink] | None,
        rows: Sequence[Operand],
        batch: Batch | None,
    ) -> list[Array]:
        handle = None if batch is None else handle_of(batch)
        links = pulled or []
        outputs: list[Operand] = [(link.remote, None, link.destination()) for link in links]
        waits = self._client._connection.waits
        try:
            results = update(
                self._client._connection, gradients, assignments, [*outputs, *rows], handle
            )
        except BaseException:
            # Part of a pull is not this trainer's change.
            for link in links:
                link.note_agreed()
            raise
        for link, values in zip(links, results, strict=False):
            link.deliver(values)
        finish_copies(link.local.device for link in links)
        if pulled is not None:
            self._fresh_at = waits
        return results[len(links) :]


def _copies(operands: list[Operand]) -> list[Operand]:
    return [(parameter, ids, values.copy()) for parameter, ids, values in operands]
