"""Using a saved model with no cluster."""

import numpy as np
import torch

from gradwell import _arguments, _model
from gradwell._arguments import Path
from gradwell._errors import InvalidArgument
from gradwell._parameters import Table
from gradwell.torch._dense import dense_links
from gradwell.torch._modules import modules_by_table, shared_setting
from gradwell.torch._table import TableLink


def load_model(
    model: torch.nn.Module, path: Path, *, dense: bool = True, mmap: bool = False
) -> None:
    """Copies a saved file's tensors into the model, and has its embeddings read their rows there.

    With `dense=False` it leaves the tensors, for a model whose tables alone were in Gradwell.
    If anything is missing or has another shape, nothing is changed. `mmap` is as for
    gradwell.load_model.
    """
    _arguments.instance("model", model, torch.nn.Module)
    saved = _model.load_model(path, mmap=mmap)
    links = list(dense_links(model)) if dense else []
    tables = modules_by_table(model)
    for name, modules in tables.items():
        if any(each._link is not None and isinstance(each._link.source, Table) for each in modules):
            raise InvalidArgument(f'"{name}" is being trained: load into it with Client.load')
    wanted = {link.name: f"a tensor of shape {tuple(link.local.shape)}" for link in links}
    wanted |= {
        name: f"a table of dim {shared_setting(each, 'dim')}" for name, each in tables.items()
    }
    for name, description in wanted.items():
        found = saved[name]
        is_tensor = isinstance(found, np.ndarray)
        actual = f"a tensor of shape {found.shape}" if is_tensor else f"a table of dim {found.dim}"
        if actual != description:
            raise InvalidArgument(
                f'"{name}" was saved as {actual}, but the model has {description}'
            )
    with torch.no_grad():
        for link in links:
            link.local.copy_(torch.tensor(saved[link.name]))
    for name, modules in tables.items():
        table = TableLink(saved[name])
        for module in modules:
            module._link, module._initial_rows = table, None
