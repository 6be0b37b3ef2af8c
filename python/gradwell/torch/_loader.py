"""Prepares batches in worker processes, while this one owns the tasks."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import torch.utils.data

from gradwell import _arguments, _core
from gradwell._batch import Batch
from gradwell._dataset import Batches, Dataset, Pass
from gradwell._rows import Rows, Selection, Source
from gradwell.torch._ranks import join


class _Transform(torch.utils.data.Dataset[Any]):
    def __init__(self, source: Source, transform: Callable[[Rows], Any]) -> None:
        self._source = source
        self._transform = transform

    def __getitem__(self, selection: Selection) -> Any:
        try:
            return self._transform(Rows(self._source, selection))
        except StopIteration as error:  # PyTorch would take it for the end of the data.
            raise RuntimeError("the transform raised StopIteration") from error


class _ReadAhead:
    """The sampler of PyTorch's loader, which gives its results in the same order."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.pass_index: int | None = None
        self.batches: deque[Batch] = deque()
        self.taken_ahead = 0  # By a pipeline, besides those.

    def __iter__(self) -> Iterator[Selection]:
        while True:
            batch = self.dataset._next(self.pass_index, len(self.batches) + self.taken_ahead)
            if batch is None:
                return
            self.batches.append(batch)
            yield batch._selection


def _all_columns(rows: Rows) -> dict[str, Any]:
    return dict(rows.columns)


def _as_it_is(data: Any) -> Any:
    return data


class DataLoader:
    """Yields a dataset's batches, or one pass's, each with `transform(batch)` as its `data`.

    The transform gets the batch's Rows, and by default makes a dict of all their columns. Workers
    are forked at the first loop, and last as long as the loader. The batches that they are
    preparing do not count against the dataset's `prefetch`. `prefetch_factor`, `pin_memory` and
    `worker_init_fn` are as for torch.utils.data.DataLoader.

    The ranks of a `process_group` share each batch, and each gets its slice of the rows. That may
    be empty if the batch is smaller than the group. Give the Optimizer the same group.
    """

    def __init__(
        self,
        data: Dataset | Pass,
        transform: Callable[[Rows], Any] | None = None,
        num_workers: int = 0,
        *,
        prefetch_factor: int | None = None,
        pin_memory: bool = False,
        worker_init_fn: Callable[[int], None] | None = None,
        process_group: torch.distributed.ProcessGroup | None = None,
    ) -> None:
        dataset = data.dataset if isinstance(data, Pass) else data
        self._pass_index = data.index if isinstance(data, Pass) else None
        _arguments.instance("data", dataset, Dataset)
        if transform is not None and not callable(transform):
            _arguments.refuse("transform", "a function", transform)
        has_workers = _arguments.whole("num_workers", num_workers) > 0
        if prefetch_factor is not None:
            _arguments.whole("prefetch_factor", prefetch_factor, least=1)
        if process_group is not None:
            dataset._share(join(dataset._connection, process_group))
        self._ahead = _ReadAhead(dataset)
        self._loader = torch.utils.data.DataLoader(
            _Transform(dataset._source, transform or _all_columns),
            batch_size=None,
            sampler=self._ahead,
            collate_fn=_as_it_is,
            num_workers=num_workers,
            multiprocessing_context="fork" if has_workers else None,
            persistent_workers=has_workers,
            prefetch_factor=prefetch_factor if has_workers else None,
            pin_memory=pin_memory,
            worker_init_fn=worker_init_fn,
        )

    def __len__(self) -> int:
        """The batches among all trainers."""
        dataset = self._ahead.dataset
        return len(dataset) if self._pass_index is None else dataset._count_batches()

    def __iter__(self) -> Iterator[Batch]:
        return _Prepared(self, self._pass_index)

    def passes(self) -> Iterator["LoaderPass"]:
        """As Dataset.passes(), with the same workers for all."""
        return (LoaderPass(self, each.index) for each in self._ahead.dataset.passes())


class LoaderPass:
    def __init__(self, loader: DataLoader, index: int) -> None:
        self._loader = loader
        self.index = index

    def __len__(self) -> int:
        return self._loader._ahead.dataset._count_batches()

    def __iter__(self) -> Iterator[Batch]:
        return _Prepared(self._loader, self.index)


class _Prepared(Batches):
    def __init__(self, loader: DataLoader, pass_index: int | None) -> None:
        super().__init__(loader._ahead.dataset, pass_index)
        self._ahead = loader._ahead
        self._loader = loader._loader
        self._ahead.batches.clear()  # Those of an earlier loop have been handed back.
        self._ahead.pass_index = pass_index
        self._results: Iterator[Any] = iter(())

    def take(self, ahead: int) -> Batch | None:
        self._ahead.taken_ahead = ahead
        self.check_room(ahead)
        batch = self._take_prepared()
        if batch is None:
            # The dataset does not wait while batches are read ahead. Now that none is, it may.
            self._results = iter(self._loader)
            batch = self._take_prepared()
        return batch

    def count_unseen(self) -> int:
        return len(self._ahead.batches)

    def after_error(self, error: BaseException) -> None:
        self.loop.read_ahead = max(self.count_unseen() - 1, 0)
        self.loop.leave(isinstance(error, Exception))
        self.loop = _core.Loop(self.dataset._handle)
        self._ahead.batches.clear()
        self._results = iter(())

    def _take_prepared(self) -> Batch | None:
        for data in self._results:
            batch = self._ahead.batches.popleft()
            # A void one has gone back to the master, so a step would be lost. A pipeline skips it
            # when its turn comes.
            if self._ahead.taken_ahead == 0 and batch._is_void():
                batch.skip()
                continue
            batch.data = data
            return batch
        return None
