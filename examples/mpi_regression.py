"""Linear regression under MPI, on servers at fixed addresses, with no store and no master.

    mpiexec -n 4 python examples/mpi_regression.py --servers 2

The first ranks each start a server too. Nothing fails over: if a rank dies, MPI ends them all.
"""

import argparse
import contextlib
import os
import secrets
import socket
import subprocess
from collections.abc import Iterator

import numpy as np
from mpi4py import MPI

import gradwell as gw

FEATURES = 20


@contextlib.contextmanager
def server(host: str) -> Iterator[str]:
    """Gives its address, which has a port that the system chose."""
    command = ["gradwell", "server", f"--listen={host}:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout is not None
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description="Linear regression under MPI")
    parser.add_argument("--servers", type=int, default=1)
    parser.add_argument(
        "--host", default=socket.gethostname(), help="as other ranks reach this one"
    )
    arguments = parser.parse_args()
    world = MPI.COMM_WORLD
    os.environ["GRADWELL_TOKEN"] = world.bcast(secrets.token_hex(32))

    serves = world.rank < arguments.servers
    with server(arguments.host) if serves else contextlib.nullcontext() as address:
        addresses = world.allgather(address)[: arguments.servers]
        client = gw.connect("static://" + ",".join(addresses))
        weights = client.tensor("weights", np.zeros(FEATURES, "float32"), optimizer=gw.SGD(lr=0.05))

        truth = np.linspace(-1, 1, FEATURES, dtype="float32")
        random = np.random.default_rng(world.rank)
        current = weights.pull()
        for _ in range(300):
            x = random.standard_normal((32, FEATURES), dtype="float32")
            weights.push_pull(x.T @ (x @ current - x @ truth) / len(x), out=current)

        world.barrier()
        if world.rank == 0:
            print(f"the largest error in a weight is {abs(weights.pull() - truth).max():.6f}")
        world.barrier()  # The servers stay until everyone is done.


if __name__ == "__main__":
    main()
