"""The rows of a step's lookups, pulled together before its forward."""

from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from gradwell import _arguments, _core
from gradwell._errors import InvalidArgument
from gradwell._parameters import Operand
from gradwell.torch._collections import Collection
from gradwell.torch._features import Output, TableUse
from gradwell.torch._modules import TableModule
from gradwell.torch._pooling import Pooled, pool_early
from gradwell.torch._table import TableLink

# {module: ids, collection: features}, or a list of those pairs.
Wanted: TypeAlias = Mapping[Any, Any] | Iterable[tuple[Any, Any]]


class Prefetch:
    def __init__(self, wanted: Wanted, links: Container[TableLink]) -> None:
        """Checks what is wanted, which must be in those tables."""
        self._outputs: list[Output] = []
        self._of_collections: list[Output] = []  # Only those know their bags.
        self._lookups: dict[Output, list[_core.Lookup]] = {}
        self._pooled: dict[Output, Pooled] = {}
        for named, given in _arguments.pairs("what is prefetched", wanted):
            # TorchRec's feature processors only add weights for the collection that they wrap.
            module = getattr(named, "_embedding_bag_collection", named)
            outputs = _outputs_of(module, given)
            if not outputs or any(use.link not in links for each in outputs for use in each.tables):
                raise InvalidArgument(
                    "what is prefetched must be an embedding of this model or a collection of "
                    f"them, and this {type(named).__name__} is not"
                )
            self._outputs += outputs
            if isinstance(module, Collection):
                self._of_collections += outputs

    def plan(self, pools: bool = False) -> list[Operand]:
        """Finds the distinct ids, on any thread, and returns what is still to be pulled.

        With `pools`, it first pulls for the collections, and does what it can of their forward.
        """
        self._pooled = pool_early(self._of_collections) if pools else {}
        self._lookups = {output: each.pooling.lookups() for output, each in self._pooled.items()}
        pulls = []
        for output in self._outputs:
            if output not in self._pooled:
                tables = [(use.link, use.link.new_lookup(use.lists)) for use in output.tables]
                self._lookups[output] = [lookup for _, lookup in tables]
                pulls += [link.pull_into(lookup) for link, lookup in tables]
        return pulls

    def has_same_ids(self) -> bool:
        """Looks at the first table alone, which is enough to notice a buffer that is reused."""
        first = next(self._tables(), None)
        return first is None or first[1].matches(first[0].lists)

    def hold(self) -> None:
        """Once the rows are pulled, has the tables answer lookups from them."""
        pooled = {self._lookups[output][0]: each for output, each in self._pooled.items()}
        for use, lookup in self._tables():
            use.link.hold(lookup, pooled.get(lookup))

    def _tables(self) -> Iterator[tuple[TableUse, _core.Lookup]]:
        for output, lookups in self._lookups.items():
            yield from zip(output.tables, lookups, strict=True)


def _outputs_of(module: object, given: Any) -> list[Output]:
    """The same lookups that its forward would make, so that it can take them as they are."""
    if isinstance(module, Collection):
        return module._outputs_of(given)
    if isinstance(module, TableModule) and module._link is not None:
        return [Output([module._feature_of(given)])]
    return []
