"""Training data that the master hands out, so that each batch is applied exactly once."""

import atexit
import itertools
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass

from gradwell import _core
from gradwell._batch import Batch, Contents
from gradwell._connection import Connection, Rounds
from gradwell._errors import Error, warn
from gradwell._group import ALONE, Group
from gradwell._rows import Source


class Dataset:
    """One trainer's share of a dataset. A loop over it ends once all trainers have finished.

    It never waits for this trainer's own batches: with `prefetch` above 1 a loop may end early, so
    push what you hold and loop again until `ended`. Leaving a loop hands its tasks back, and
    leaving it by an exception counts them as failed.

    Its sizes are those of its last extension: the files that the latest run has added. A stream
    has none, and a loop over it waits for new data until it is stopped.
    """

    def __init__(self, connection: Connection, handle: _core.Dataset, source: Source) -> None:
        self._connection = connection
        self._handle = handle
        self._source = source
        self._group = ALONE
        self._ended = False
        if handle.is_stream:
            return
        left_out = handle.rows - handle.batches * handle.batch_size
        if left_out >= handle.rows / 10 and (left_out >= handle.batch_size or not handle.batches):
            warn(
                f"drop_last leaves out {left_out} of {handle.rows} rows, since a batch never spans "
                "two row groups or gzip files (use a smaller batch_size)"
            )

    @property
    def is_stream(self) -> bool:
        return self._handle.is_stream

    @property
    def rows(self) -> int:
        return self._handle.rows

    @property
    def tasks(self) -> int:
        """In each pass. Rounds take their place, where there are any."""
        return self._handle.tasks

    @property
    def batches(self) -> int:
        """In each pass, among all trainers."""
        return self._handle.batches

    @property
    def steps(self) -> int:
        """An optimizer's, in each pass: one for each batch, or under "sync" for each round."""
        return self._handle.steps

    @property
    def ended(self) -> bool:
        """Whether the last loop ran out because its pass, or every pass, is trained."""
        return self._ended

    def __len__(self) -> int:
        """The batches of all passes, among all trainers."""
        return self._count_batches() * self._handle.passes

    def _count_batches(self) -> int:
        """For len(), whose callers take a TypeError to mean that there is none."""
        if self.is_stream:
            raise TypeError("a stream has no len()")
        return self.batches

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Batch]:
        return Batches(self, None)

    def stop(self) -> None:
        """Ends it for all trainers, and waits for that end.

        Batches that this trainer has not pushed count for nothing. The others get a moment to push
        theirs, but under "sync" a round that is not whole is discarded. A stream that is stopped
        stays so: to pause one, only leave its loop.
        """
        self._connection.settle()
        self._group.decide("calling stop()", self._handle.stop)
        self._ended = True
        self._connection.note_loop_end()

    def passes(self) -> Iterator["Pass"]:
        """Each pass in turn. A loop over one ends once all trainers have finished it.

        If you leave it early, the next loop is first given what is left of it. No pass follows a
        `stop`.
        """
        indexes = itertools.takewhile(self._has_pass, range(self._handle.passes))
        return (Pass(self, index) for index in indexes)

    def _has_pass(self, index: int) -> bool:
        return self._group.decide("starting a pass", lambda: self._handle.has_pass(index))

    def _share(self, group: Group) -> None:
        self._group = group
        self._handle.announce_rounds()

    def _next(self, pass_index: int | None, read_ahead: int = 0) -> Batch | None:
        self._connection.batches_asked[threading.get_ident()] += 1
        number = self._connection.batches_asked.total()
        handle = None

        def take() -> tuple[Contents | None, bool, bool]:
            nonlocal handle
            handle, *state = self._handle.next(pass_index, read_ahead)
            return None if handle is None else Contents.of(handle, number), state[0], state[1]

        # The other ranks of a group hear often that a stream is idle, or their wait would time out.
        is_idle = True
        while is_idle:
            contents, self._ended, is_idle = self._group.decide("asking for a batch", take)
        if self._ended:
            self._connection.note_loop_end()
        if contents is None:
            return None
        if self._group.rank != 0 and contents.selection.part not in self._handle.parts:
            raise Error("the ranks have opened the dataset at different times (start them again)")
        return Batch(self._connection, self._group, self._source, contents, handle)

    def _begin(self, batch: Batch) -> Batch:
        """As the loop's body gets it, which with a loader is well after it was read."""
        if batch.round is not None:
            batch._rounds = Rounds(self._handle.is_sync, self._handle.prefetch == 1)
            # A later one may come in the middle of a step, and its turn comes with that push.
            if batch._is_oldest():
                self._connection.note_batch(batch._rounds)
        return batch


@dataclass(frozen=True)
class Pass:
    dataset: Dataset
    index: int

    def __len__(self) -> int:
        """Its batches, among all trainers."""
        return self.dataset._count_batches()

    def __iter__(self) -> Iterator[Batch]:
        return Batches(self.dataset, self.index)


class Batches(Iterator[Batch]):
    """One loop over a dataset.

    It is not a generator, which would hide from its Loop the exception that it is dropped for. In
    the methods, `ahead` counts the newest batches that were taken and that the loop's body is not
    responsible for. They do not count against `prefetch`, and are not blamed if the loop fails.
    """

    def __init__(self, dataset: Dataset, pass_index: int | None) -> None:
        dataset._connection.settle(before_write=False)
        self.dataset = dataset
        self._pass_index = pass_index
        self.loop = _core.Loop(dataset._handle)

    def __next__(self) -> Batch:
        self.loop.check_is_newest()
        try:
            batch = self.take(ahead=0)
        except BaseException as error:
            self.after_error(error)
            raise
        self.spare(ahead=0)
        if batch is None:
            self.loop.finish()
            raise StopIteration
        return self.dataset._begin(batch)

    def take(self, ahead: int) -> Batch | None:
        """Returns None at the end, and where it would wait for a batch that this trainer holds."""
        return self.dataset._next(self._pass_index, ahead)

    def check_room(self, ahead: int) -> None:
        """Raises, and hands all batches back, if the body has left too many unpushed."""
        handle, spared = self.dataset._handle, self.count_unseen() + ahead
        self.dataset._group.decide("asking for another batch", lambda: handle.check_room(spared))

    def spare(self, ahead: int) -> None:
        """For when the loop is left by an exception."""
        self.loop.read_ahead = self.count_unseen() + ahead

    def count_unseen(self) -> int:
        """The batches that were read and have not been taken."""
        return 0

    def after_error(self, error: BaseException) -> None:
        """For one that `take` raised, whose traceback keeps this iterator alive."""
        if isinstance(error, KeyboardInterrupt):
            self.loop.leave(False)


@atexit.register
def _blame_hidden_failure() -> None:
    """A generator between a loop and its dataset, such as tqdm's, hides an exception until now."""
    if isinstance(getattr(sys, "last_value", None), Exception):
        _core.blame_suspect()
