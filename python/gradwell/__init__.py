"""Gradwell, a parameter server that does not lose updates.

    import numpy as np, gradwell as gw

    with gw.LocalCluster(servers=2) as cluster:
        client = gw.connect(cluster.address)
        items = client.table("items", dim=16, optimizer=gw.Adagrad(lr=0.05))
        items.push([7, 12], np.ones((2, 16)))

`gradwell.torch` has the modules and the optimizer for PyTorch.
"""

from gradwell import _core
from gradwell._batch import Batch
from gradwell._client import Client, connect, set_log_level
from gradwell._columns import Columns, Ragged
from gradwell._dataset import Dataset, Pass
from gradwell._errors import (
    DataLoss,
    Error,
    InvalidArgument,
    PermissionDenied,
    ResourceExhausted,
    Timeout,
)
from gradwell._hash import hash
from gradwell._kafka import Kafka
from gradwell._local_cluster import LocalCluster
from gradwell._log import Log, Message
from gradwell._metrics import Auc, LogLoss, Mean, Metric, Sum
from gradwell._model import Model, SavedTable, load_model
from gradwell._once import Once
from gradwell._optimizers import (
    SGD,
    Adadelta,
    Adagrad,
    Adam,
    AdamW,
    Ftrl,
    Initializer,
    Normal,
    Optimizer,
    RowwiseAdagrad,
    Schedule,
    Uniform,
    Zeros,
)
from gradwell._parameters import Table, Tensor
from gradwell._rows import Rows
from gradwell._sources import read

__version__: str = _core.version

__all__ = [
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Auc",
    "Batch",
    "Client",
    "Columns",
    "DataLoss",
    "Dataset",
    "Error",
    "Ftrl",
    "Initializer",
    "InvalidArgument",
    "Kafka",
    "LocalCluster",
    "Log",
    "LogLoss",
    "Mean",
    "Message",
    "Metric",
    "Model",
    "Normal",
    "Once",
    "Optimizer",
    "Pass",
    "PermissionDenied",
    "Ragged",
    "ResourceExhausted",
    "Rows",
    "RowwiseAdagrad",
    "SavedTable",
    "Schedule",
    "Sum",
    "Table",
    "Tensor",
    "Timeout",
    "Uniform",
    "Zeros",
    "connect",
    "hash",
    "load_model",
    "read",
    "set_log_level",
]

# Tracebacks and pickles then use the public names.
for _name in __all__:
    globals()[_name].__module__ = __name__
