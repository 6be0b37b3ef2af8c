"""The rows of a step's lookups, pulled together before its forward."""

from collections.abc import Container, Iterable, Mapping
from typing import Any, TypeAlias

from gradwell import _arguments, _core
from gradwell._parameters import Operand
from gradwell.torch._collections import Collection
from gradwell.torch._modules import TableModule
from gradwell.torch._table import IdLists, TableLink

# {module: ids, collection: features}, or a list of those pairs.
Wanted: TypeAlias = Mapping[Any, Any] | Iterable[tuple[Any, Any]]


class Prefetch:
    def __init__(self, wanted: Wanted, links: Container[TableLink]) -> None:
        """Checks what is wanted, which must be in those tables."""
        self._requests: list[tuple[TableLink, IdLists]] = []
        self._lookups: list[tuple[TableLink, _core.Lookup]] = []
        for module, given in _arguments.pairs("what is prefetched", wanted):
            requests = _requests_of(module, given)
            if not requests or any(link not in links for link, _ in requests):
                _arguments.refuse("what is prefetched", "an embedding of this model", module)
            self._requests += requests

    def outputs(self) -> list[Operand]:
        """Finds the distinct ids, on any thread, and returns what to pull."""
        self._lookups = [(link, link.new_lookup(lists)) for link, lists in self._requests]
        return [link.pull_into(lookup) for link, lookup in self._lookups]

    def has_same_ids(self) -> bool:
        """Looks at the first table alone, which is enough to notice a buffer that is reused."""
        return not self._lookups or self._lookups[0][1].matches(self._requests[0][1])

    def hold(self) -> None:
        """Once the outputs are pulled, has the tables answer lookups from them."""
        for link, lookup in self._lookups:
            link.hold(lookup)


def _requests_of(module: object, given: Any) -> list[tuple[TableLink, IdLists]]:
    """The same lookups that its forward would make, so that it can take them as they are."""
    if isinstance(module, Collection):
        outputs = module._outputs_of(given)
        return [(table.link, table.lists) for output in outputs for table in output.tables]
    if isinstance(module, TableModule) and module._link is not None:
        feature = module._feature_of(given)
        return [(feature.link, [(feature.ids, feature.padding)])]
    return []
