"""What a client shares with its datasets, and with the copies of weights that rely on it."""

import weakref
from dataclasses import dataclass
from typing import Protocol

from gradwell import _core


@dataclass(frozen=True)
class Round:
    """How a batch of "ssp" or "sync" is trained."""

    is_sync: bool
    # The loop's body holds no other batch, so all that it did for those before is over.
    is_alone: bool


class Follower(Protocol):
    def after_wait(self) -> None: ...

    def before_batch(self, how: Round) -> None: ...


class Connection:
    def __init__(self, handle: _core.Client) -> None:
        self.handle = handle
        self.waits = 0
        self.followers: weakref.WeakSet[Follower] = weakref.WeakSet()

    def note_wait(self) -> None:
        """For a barrier, an election or a load, after which any local copy of weights is stale."""
        self.waits += 1
        for follower in list(self.followers):
            follower.after_wait()

    def note_round(self, how: Round) -> None:
        """A batch that has waited for its round needs weights from after that wait."""
        self.waits += 1
        for follower in list(self.followers):
            follower.before_batch(how)
