"""What a client shares with its datasets, and with the copies of weights that rely on it."""

import weakref
from typing import Protocol

from gradwell import _core


class Follower(Protocol):
    def after_wait(self) -> None: ...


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
