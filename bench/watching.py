"""What being watched costs `gradwell bench`.

python bench/watching.py build/release/gradwell [ROUNDS]

It needs Debian's chromium, and Playwright. Each round runs the benchmark twice, in a shuffled
order: as it is, and under a master whose dashboard is open in Chromium while the metrics of both
daemons are read every second.
"""

import json
import random
import shutil
import statistics
import subprocess
import sys
import time
import urllib.request
from typing import Any

from playwright.sync_api import expect, sync_playwright

WORKLOADS = ["dense", "many", "small", "sparse"]
FLAGS = ["bench", "--seconds=2", "--json"]

Results = dict[str, Any]


def get(url: str, token: str) -> bytes:
    request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return bytes(response.read())


def alone(executable: str) -> Results:
    return dict(json.loads(subprocess.check_output([executable, *FLAGS, "--log-level=warning"])))


def watched(executable: str) -> Results:
    with sync_playwright() as playwright:
        flags = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page()
        command = [executable, *FLAGS, "--dashboard"]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        ) as bench:
            assert bench.stdout
            assert bench.stderr
            url = next(line for line in bench.stderr if "the dashboard is at" in line).split()[-1]
            page.goto(url)
            expect(page.locator("#verdict h1")).to_have_text("Healthy")
            url, _, token = url.partition("#token=")
            targets = [each["targets"][0] for each in json.loads(get(f"{url}api/targets", token))]
            while bench.poll() is None:
                try:
                    for target in targets:
                        get(f"http://{target}/metrics", token)
                except OSError:
                    bench.wait(timeout=10)  # Its daemons go first.
                time.sleep(1)
            return dict(json.load(bench.stdout))


def spread(figures: list[float]) -> str:
    low, middle, high = statistics.quantiles(figures, n=4)
    return f"{middle:.3g} ({low:.3g} to {high:.3g})"


def main() -> None:
    executable, rounds = sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 15
    order = random.Random(1)
    runs: list[dict[str, Results]] = []
    for _ in range(rounds):
        runs.append({way.__name__: way(executable) for way in order.sample([alone, watched], 2)})
    print("Medians, and quartiles. The small workload is a latency, so lower is better.")
    print(f"{'':18}{'alone':26}{'watched':26}watched / alone, round by round")
    for name in WORKLOADS:
        for figure, unit in [("gradwell", runs[0]["alone"][name]["unit"]), ("ratio", "to TCP")]:
            plain, seen = ([run[way][name][figure] for run in runs] for way in ("alone", "watched"))
            changes = [b / a for a, b in zip(plain, seen, strict=True)]
            print(f"{name:7}{unit:11}{spread(plain):26}{spread(seen):26}{spread(changes)}")


if __name__ == "__main__":
    main()
