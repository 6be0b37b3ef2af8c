"""Runs clang-tidy on every source file, skipping those that have passed unchanged before.

Usage: tidy.py BUILD_DIRECTORY CACHE_DIRECTORY

A pass is remembered under a hash of all that could change it: the tool, its configuration, the
compile command, and the contents of the file and of everything it includes. No checkout's own path
is in the hash, so all checkouts share the cache.
"""

import functools
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TIDY = ["clang-tidy", "--quiet", "--extra-arg=-Wno-unknown-warning-option"]


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@functools.cache
def digest_of(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def inputs_by_source(build: Path) -> dict[Path, list[Path]]:
    """What the compiler read for each source file, as Ninja recorded it."""
    inputs = {}
    for record in output_of("ninja", "-C", build, "-t", "deps").split("\n\n"):
        paths = [(build / line.strip()).resolve() for line in record.splitlines()[1:]]
        if paths:
            inputs[paths[0]] = paths
    return inputs


def main(build: Path, cache: Path) -> int:
    cache.mkdir(parents=True, exist_ok=True)
    inputs = inputs_by_source(build)
    configs = [ROOT / ".clang-tidy", ROOT / "tests/.clang-tidy"]
    shared = [output_of("clang-tidy", "--version").strip().splitlines()[0], *TIDY]

    def passes(entry: dict[str, str]) -> bool:
        source = Path(entry["file"]).resolve()
        key = [*shared, entry["command"].replace(str(ROOT), "")]
        key += [digest_of(path) for path in [*configs, *inputs[source]]]
        stamp = cache / hashlib.sha256("\n".join(key).encode()).hexdigest()
        if stamp.exists():
            return True
        result = subprocess.run([*TIDY, "-p", build, source], capture_output=True, text=True)
        if result.returncode != 0:
            print(result.stdout or result.stderr, flush=True)
            return False
        stamp.touch()
        return True

    commands = json.loads((build / "compile_commands.json").read_text())
    ours = [entry for entry in commands if build not in Path(entry["file"]).resolve().parents]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = list(pool.map(passes, ours)).count(False)
    print(f"clang-tidy: {len(ours)} files, {failures} with findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), Path(sys.argv[2])))
