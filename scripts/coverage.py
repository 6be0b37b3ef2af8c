"""Sums up gcov's JSON, from standard input, for the layers that the simulator is meant to run."""

import json
import re
import sys
from collections import defaultdict

LAYERS = "calls|chain|creation|datasets|master|membership|server|shard"


def main() -> None:
    was_run: dict[str, dict[int, bool]] = defaultdict(lambda: defaultdict(bool))
    for report in sys.stdin:
        for file in json.loads(report)["files"]:
            if found := re.search(rf"src/(?:\./)?(({LAYERS})/\w+\.(?:cc|h))$", file["file"]):
                for line in file["lines"]:
                    was_run[found[1]][line["line_number"]] |= line["count"] > 0
    totals: dict[str, list[bool]] = defaultdict(list)
    for name, lines in was_run.items():
        for group in (name, name.split("/")[0], "total"):
            totals[group] += lines.values()
    for name in sorted(totals):
        if runs := totals[name]:
            print(f"{sum(runs) / len(runs):7.1%} of {len(runs):5} {name}")


if __name__ == "__main__":
    main()
