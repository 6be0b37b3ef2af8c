"""What shows only over minutes."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from clusters import PATIENCE

import gradwell as gw

pytestmark = [pytest.mark.long, pytest.mark.timeout(3600)]


def test_chaos_survives_500_faults(gradwell):
    gradwell.longest_run = 3600
    result = json.loads(gradwell.run("chaos", "--faults=500", "--json").stdout)
    assert (result["lost"], result["doubled"], result["differing_shards"]) == (0, 0, 0)
    kinds = result["faults_by_kind"]
    assert ("server with a port that drops packets" in kinds) == result["network_namespace"]


def test_a_server_stops_growing_as_clients_come_and_go(embedded):
    embedded.launch("run", "--servers=2", "--shards=8", "--", "sleep", "3600")
    pids = [server["pid"] for server in embedded.until(lambda status: status["healthy"])["servers"]]

    def visit(_):
        table = gw.connect(embedded.address, timeout=PATIENCE).table("t", 1, gw.SGD(lr=1.0))
        table.push(np.arange(100), np.ones((100, 1), "f4"))

    def resident(pid):
        return 1024 * int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])

    # Each client has two streams, so that many fill a shard's 16,384 marks.
    sizes = []
    with ThreadPoolExecutor(4) as pool:
        for _ in range(3):
            list(pool.map(visit, range(8200)))
            sizes.append(max(map(resident, pids)))
    print("resident bytes:", sizes)
    assert sizes[2] - sizes[0] < 2_000_000  # With no bound, the marks alone would add 17 MB.
