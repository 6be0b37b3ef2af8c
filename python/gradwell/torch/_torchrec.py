"""TorchRec's collections, with their tables in Gradwell."""

import copy
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
import torchrec
from torchrec.modules import embedding_modules
from torchrec.sparse.tensor_dict import maybe_td_to_kjt

from gradwell._client import Client
from gradwell._errors import InvalidArgument
from gradwell._optimizers import Uniform
from gradwell._parameters import Table
from gradwell.torch._collections import Collection, feature_named, side_by_side
from gradwell.torch._compiling import uncompiled
from gradwell.torch._features import Output
from gradwell.torch._jagged import Jagged, jagged_features
from gradwell.torch._modules import Embedding, EmbeddingBag, TableModule
from gradwell.torch._pooling import compute

_BagsInterface: Any = embedding_modules.EmbeddingBagCollectionInterface
_RowsInterface: Any = embedding_modules.EmbeddingCollectionInterface
_ROWS_AT_ONCE = 65536
_STORAGES = {"FP32": None, "FP16": "float16", "BF16": "bfloat16"}


class _Converted(Collection):
    def __init__(self, configs: list[Any]) -> None:
        super().__init__()
        self._configs = configs
        self._names_by_table: list[list[str]] = embedding_modules.get_embedding_names_by_table(
            configs
        )
        self._names = [name for names in self._names_by_table for name in names]

    def _tables(self) -> torch.nn.ModuleDict:
        raise NotImplementedError

    def _new_original(self) -> Any:
        raise NotImplementedError

    def _inputs_of(self, features: Any, pools: bool) -> Iterator[tuple[Any, Jagged]]:
        """Table by table, and within a table feature by feature, as TorchRec orders its outputs."""
        by_key = jagged_features(maybe_td_to_kjt(features, None), expands=pools)
        for config, module in zip(self._configs, self._tables().values(), strict=True):
            for key in config.feature_names:
                yield module, feature_named(by_key, key)

    @property
    def device(self) -> torch.device:
        return torch.device("cpu")

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *others: Any) -> None:
        """A checkpoint of TorchRec's has the tables' weights, which take the place of the first."""
        errors: list[str] = others[-1]
        paths = {module: path for path, module in self.named_modules()}
        for config in self._configs:
            module: Any = self._tables()[config.name]
            weight = state.pop(f"{prefix}{paths[module]}.weight", None)
            if weight is None:
                continue
            if module._link is not None:
                errors.append(
                    f'"{config.name}" is in use: load weights before making the Optimizer'
                )
            elif weight.shape != (config.num_embeddings, config.embedding_dim):
                errors.append(f'"{config.name}" was saved with the shape {tuple(weight.shape)}')
            else:
                module._initial_rows = weight.detach().to("cpu", torch.float32, copy=True)
        super()._load_from_state_dict(state, prefix, *others)

    def restore(self) -> Any:
        original = self._new_original()
        weights = _tables_of(original)
        for config in self._configs:
            module: Any = self._tables()[config.name]
            weight = weights[config.name].weight
            _read_rows(module, weight.requires_grad_(module.table.requires_grad))
        return original.train(self.training)


class EmbeddingBagCollection(_Converted, _BagsInterface):  # type: ignore[misc]
    def __init__(self, original: Any) -> None:
        super().__init__(original.embedding_bag_configs())
        self._is_weighted: bool = original.is_weighted()
        self._dims = [
            config.embedding_dim for config in self._configs for _ in config.feature_names
        ]
        self.embedding_bags = torch.nn.ModuleDict()
        for config in self._configs:
            table = original.embedding_bags[config.name]
            if self._is_weighted and table.mode != "sum":
                raise _refusal(config, "weights need sum pooling")
            self.embedding_bags[config.name] = _module_like(
                EmbeddingBag, config, table, mode=table.mode, include_last_offset=True
            )

    @uncompiled
    def forward(self, features: Any) -> Any:
        (output,) = self._outputs_of(features)
        if self._is_weighted and output.features[0].weights is None:
            raise InvalidArgument("the collection is weighted, but the features have no weights")
        pooled = compute([output])[0]
        return torchrec.KeyedTensor(keys=self._names, values=pooled, length_per_key=self._dims)

    def embedding_bag_configs(self) -> list[Any]:
        return self._configs

    def is_weighted(self) -> bool:
        return self._is_weighted

    def _outputs_of(self, features: Any) -> list[Output]:
        bags = []
        for module, given in self._inputs_of(features, pools=True):
            weights = given.weights if self._is_weighted else None
            bags.append(module._bags_of(given.values, given.bounds, weights))
        return [side_by_side(self._names, bags)]

    def _tables(self) -> torch.nn.ModuleDict:
        return self.embedding_bags

    def _new_original(self) -> Any:
        return torchrec.EmbeddingBagCollection(
            self._configs, self._is_weighted, torch.device("cpu")
        )


class EmbeddingCollection(_Converted, _RowsInterface):  # type: ignore[misc]
    def __init__(self, original: Any) -> None:
        super().__init__(original.embedding_configs())
        self._need_indices: bool = original.need_indices()
        self.embeddings = torch.nn.ModuleDict()
        for config in self._configs:
            table = original.embeddings[config.name]
            self.embeddings[config.name] = _module_like(Embedding, config, table)

    @uncompiled
    def forward(self, features: Any) -> dict[str, Any]:
        features = maybe_td_to_kjt(features, None)
        results = compute(self._outputs_of(features))
        by_key = features.to_dict()
        inputs = [by_key[key] for config in self._configs for key in config.feature_names]
        return {
            name: torchrec.JaggedTensor(
                values=rows,
                lengths=given.lengths(),
                weights=given.values() if self._need_indices else None,
            )
            for name, given, rows in zip(self._names, inputs, results, strict=True)
        }

    def embedding_configs(self) -> list[Any]:
        return self._configs

    def embedding_dim(self) -> int:
        return int(self._configs[0].embedding_dim)

    def embedding_names_by_table(self) -> list[list[str]]:
        return self._names_by_table

    def need_indices(self) -> bool:
        return self._need_indices

    def _outputs_of(self, features: Any) -> list[Output]:
        inputs = self._inputs_of(features, pools=False)
        return [Output([module._feature_of(given.values)]) for module, given in inputs]

    def _tables(self) -> torch.nn.ModuleDict:
        return self.embeddings

    def _new_original(self) -> Any:
        return torchrec.EmbeddingCollection(self._configs, torch.device("cpu"), self._need_indices)


_CONVERSIONS: dict[type, Callable[[Any], _Converted]] = {
    torchrec.EmbeddingBagCollection: EmbeddingBagCollection,
    torchrec.EmbeddingCollection: EmbeddingCollection,
}


def convert(model: torch.nn.Module) -> Any:
    for path, module in model.named_modules():
        _check_is_mappable(path, module)
    originals = [module for module in model.modules() if type(module) in _CONVERSIONS]
    if not originals and not any(isinstance(module, _Converted) for module in model.modules()):
        raise InvalidArgument(
            "the model has no EmbeddingBagCollection or EmbeddingCollection of TorchRec"
        )
    _check_sharing(model, originals)
    converted: dict[Any, Any] = {
        each: _CONVERSIONS[type(each)](each).train(each.training) for each in originals
    }
    for parent in list(model.modules()):
        for name, child in parent._modules.items():
            parent._modules[name] = converted.get(child, child)
    return converted.get(model, model)


def restore(model: torch.nn.Module) -> Any:
    collections = [module for module in model.modules() if isinstance(module, _Converted)]
    if not collections:
        raise InvalidArgument("the model has no collection that from_torchrec converted")
    model.state_dict()  # Brings the dense weights up to date.
    restored = copy.deepcopy(model, {id(each): each.restore() for each in collections})
    shared: dict[str, torch.nn.Parameter] = {}
    for module in restored.modules():
        if type(module) in _CONVERSIONS:
            for name, table in _tables_of(module).items():
                table.weight = shared.setdefault(name, table.weight)
    return restored


def _tables_of(original: Any) -> Any:
    is_pooled = isinstance(original, torchrec.EmbeddingBagCollection)
    return original.embedding_bags if is_pooled else original.embeddings


def _check_is_mappable(path: str, module: torch.nn.Module) -> None:
    kind = type(module)
    subject = f"{path or 'the model'}, a {kind.__module__}.{kind.__name__},"
    if kind in _CONVERSIONS:
        if module._forward_hooks or module._forward_pre_hooks or module._backward_hooks:
            raise InvalidArgument(f"cannot convert {subject} which has hooks: add them afterwards")
        return
    packages = tuple(f"torchrec.{name}" for name in ("distributed", "quant", "modules.mc_"))
    is_foreign = any(base.__module__.startswith(packages) for base in kind.__mro__)
    is_collection = isinstance(module, _BagsInterface | _RowsInterface)
    if is_foreign or (is_collection and not isinstance(module, _Converted)):
        raise InvalidArgument(
            f"cannot convert {subject} since only plain EmbeddingBagCollections and "
            "EmbeddingCollections map to tables (convert before sharding, quantizing or wrapping)"
        )


def _check_sharing(model: torch.nn.Module, originals: list[Any]) -> None:
    """In Gradwell, tables are shared exactly if their names are the same."""
    weights: dict[str, torch.Tensor] = {}
    tables = set()
    for original in originals:
        for name, table in _tables_of(original).items():
            tables.add(table)
            if weights.setdefault(name, table.weight) is not table.weight:
                raise InvalidArgument(
                    f'two collections each have a table "{name}", which would merge: rename one'
                )
    names: dict[torch.Tensor, str] = {}
    for name, weight in weights.items():
        if names.setdefault(weight, name) != name:
            raise InvalidArgument(
                f'the tables "{names[weight]}" and "{name}" share their weights: give one table '
                "the features of both"
            )
    for path, module in model.named_modules():
        for weight in () if module in tables else module.parameters(recurse=False):
            if weight in names:
                raise InvalidArgument(
                    f'cannot convert the table "{names[weight]}": {path or "the model"} uses its '
                    "weights too"
                )


def _refusal(config: Any, problem: str) -> InvalidArgument:
    return InvalidArgument(f'cannot convert the table "{config.name}": {problem}')


def _module_like(kind: Any, config: Any, table: Any, **options: Any) -> Any:
    weight = table.weight
    if config.data_type.name not in _STORAGES:
        raise _refusal(config, f"its data_type is {config.data_type.name}, not FP32, FP16 or BF16")
    if weight.dtype not in (torch.float32, torch.float16, torch.bfloat16):
        raise _refusal(config, f"its weights are {weight.dtype}, not torch.float32")
    options["storage"] = _STORAGES[config.data_type.name]
    for setting in ("num_embeddings_post_pruning", "use_virtual_table"):
        if getattr(config, setting, None):
            raise _refusal(config, f"it has {setting}")
    for setting in ("max_norm", "scale_grad_by_freq"):
        if getattr(table, setting):
            raise _refusal(config, f"it has {setting}")
    if table.padding_idx is not None:
        raise _refusal(config, "it has padding_idx")
    if getattr(weight, "_optimizer_classes", None):
        raise _refusal(config, "it has an optimizer in backward (pass sparse= to the Optimizer)")
    module = kind(config.name, config.embedding_dim, init=_init_of(config, weight), **options)
    module._initial_rows = None if weight.is_meta else weight.detach()
    return module.requires_grad_(weight.requires_grad)


def _init_of(config: Any, weight: torch.Tensor) -> Uniform:
    init = config.init_fn
    if isinstance(init, functools.partial) and init.func is torch.nn.init.uniform_:
        return Uniform(init.keywords.get("a", 0.0), init.keywords.get("b", 1.0))
    if weight.is_meta:
        raise _refusal(
            config, "its init_fn cannot run on the meta device (use weight_init_min and max)"
        )
    return Uniform(config.get_weight_init_min(), config.get_weight_init_max())


def _read_rows(module: TableModule, weight: torch.Tensor) -> None:
    link = module._feature_of([]).link
    link.look_up_locally([])  # A copy's fails if the rows have changed.
    source = link.source
    if isinstance(source, Table):
        source = Client(source._connection).get_table(source.name)
        source._handle.pull_exactly()
    ids = source.ids() if isinstance(source, Table) else source.ids
    if len(ids) > 0 and not 0 <= ids[0] <= ids[-1] < len(weight):
        raise InvalidArgument(
            f'"{module.name}" has a row for the id {ids[0] if ids[0] < 0 else ids[-1]}, but '
            f"num_embeddings is {len(weight)}"
        )
    rows = weight.detach().numpy()
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        part = rows[first : first + _ROWS_AT_ONCE]
        source.pull(np.arange(first, first + len(part)), out=part)
