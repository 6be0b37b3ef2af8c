"""Prints the speed figures of docs/performance.md, and draws its chart.

PYTHONPATH=build/release/python python bench/report.py build/release/gradwell docs/speed.png [RUNS]
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

ROOT = Path(__file__).parents[1]
FIGURES = [
    "bare",
    "gradwell",
    "ratio",
    "ratio_shared",
    "ratio_checked",
    "ratio_unaligned",
    "ratio_bfloat16",
]


def json_of(*command: str | Path, **variables: str) -> Any:
    output = subprocess.check_output(
        [*command, "--json"], env=os.environ | variables, stderr=subprocess.DEVNULL
    )
    return json.loads(output)


def show(title: str, runs: list[Any], figures: list[str]) -> None:
    print(
        f"\n{title}: medians and ranges of {len(runs)}, {runs[0]['bytes_per_row']:.0f} bytes a row"
    )
    for name in (name for name in runs[0] if name != "bytes_per_row"):
        columns = {figure: [run[name][figure] for run in runs] for figure in figures}
        cells = [
            f"{k} {statistics.median(v):.3g} ({min(v):.2f} to {max(v):.2f})"
            for k, v in columns.items()
        ]
        print(f"  {name}, {runs[0][name]['unit']}: {', '.join(cells)}", flush=True)


def tls_variables(directory: Path) -> dict[str, str]:
    subprocess.run([ROOT / "deploy/make-secrets", directory], check=True, capture_output=True)
    files = {"CA": "ca.crt", "CERT": "gradwell.crt", "KEY": "gradwell.key"}
    paths = {f"GRADWELL_TLS_{name}": str(directory / file) for name, file in files.items()}
    return paths | {"GRADWELL_TLS_NAME": "gradwell"}


def show_training(executable: str, directory: Path) -> None:
    """Times whole runs of `gradwell train`, on clicks with 26 Zipf-distributed ids."""
    generator = np.random.default_rng(1)
    header = ",".join([*(f"c{i}_id" for i in range(26)), "label"])
    print("\ngradwell train --model fm, one pass")
    for rows in (100_000, 1_000_000):
        ids = (1e5 ** generator.random((rows, 26))).astype(int)
        table = np.column_stack([ids, (ids[:, 0] + generator.integers(5, size=rows) // 4) % 2])
        np.savetxt(directory / "clicks.csv", table, "%d", ",", header=header, comments="")
        for transport in ("auto", "tcp"):
            start = time.perf_counter()
            flags = ["--model=fm", "--passes=1", f"--out={directory}/model"]
            json_of(
                executable, "train", directory / "clicks.csv", *flags, GRADWELL_TRANSPORT=transport
            )
            print(f"  {rows} rows, {transport}: {rows / (time.perf_counter() - start):.0f} rows/s")


def draw(peers: dict[str, dict[str, float]], path: str) -> None:
    figure, panels = plt.subplots(
        1, len(peers), figsize=(11, 2.3), sharey=True, layout="constrained"
    )
    for panel, (name, times) in zip(panels, peers.items(), strict=True):
        colours = ["#2563eb" if title.startswith("Gradwell") else "#9ca3af" for title in times]
        bars = panel.barh(list(times), [1e3 * each for each in times.values()], color=colours)
        panel.bar_label(bars, fmt="%.3g", padding=3)
        panel.set(title=name, xticks=[], xlim=(0, 1300 * max(times.values())))
        panel.spines[["top", "right", "bottom"]].set_visible(False)
        panel.tick_params(left=False)
    panels[0].invert_yaxis()
    figure.supxlabel("Milliseconds an iteration, from Python. Shorter is better.", fontsize=10)
    figure.savefig(path, dpi=110)


def main() -> None:
    executable, chart = sys.argv[1:3]
    count = int(sys.argv[3]) if len(sys.argv) > 3 else 5
    bench = [executable, "bench", "--seconds=2"]
    pairs = [(json_of(*bench), json_of(*bench, "--replicas=2")) for _ in range(count)]
    ratios = ["ratio", "ratio_shared"]
    show("One copy", [one for one, _ in pairs], FIGURES)
    show("Two copies", [two for _, two in pairs], ratios)
    show("20M rows", [json_of(*bench, "--only=sparse", "--rows=20000000")], ratios)
    with tempfile.TemporaryDirectory() as directory:
        show("TLS", [json_of(*bench, **tls_variables(Path(directory) / "secrets"))], ratios)
        show_training(executable, Path(directory))
    peers = json_of(sys.executable, ROOT / "bench/peers.py")
    print(json.dumps(peers, indent=2))
    draw(peers, chart)


if __name__ == "__main__":
    main()
