import sys
from pathlib import Path

from clusters import Logged
from networks import HUB

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/mpi_regression.py"


def test_the_example_finds_its_weights(gradwell, network):
    network.set_names(network.hub, {"hub": HUB})
    command = ["mpiexec.mpich", "-n", "4", sys.executable, EXAMPLE, "--servers=2"]
    ranks = Logged(gradwell, *network.hub, *command)
    assert float(ranks.says("the largest error").split()[-1]) < 1e-3
    ranks.ends()
