"""Runs clang-tidy on every source file, skipping those that have passed unchanged before.

Usage: tidy.py BUILD_DIRECTORY CACHE_DIRECTORY

A pass is remembered under a hash of all that could change it: the tool, its configuration, the
compile command, and the contents of the file and of everything it includes. No checkout's own path
is in the hash, so all checkouts share the cache.

Most of clang-tidy's time goes on headers, so files with the same flags are checked several at once,
as one text. If that finds anything, each is checked again alone, and only that counts.
"""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CONFIGS = [ROOT / ".clang-tidy", ROOT / "tests/.clang-tidy"]
# At its default of 225,000 nodes for a function, the analyzer takes two thirds of the time.
EXTRA = ["-Wno-unknown-warning-option", "-Xclang", "-analyzer-config", "-Xclang", "max-nodes=20000"]
TIDY = ["clang-tidy", "--quiet", *(f"--extra-arg={word}" for word in EXTRA)]
MOST_AT_ONCE = 14


@dataclass(frozen=True)
class Source:
    path: Path
    flags: tuple[str, ...]
    stamp: Path

    @functools.cached_property
    def private_names(self) -> set[str]:
        """Roughly, those that another file may use for something else."""
        text = self.path.read_text()
        private = "".join(re.findall(r"^namespace \{$.*?^\}  // namespace$", text, re.M | re.S))
        types = re.findall(r"^(?:struct|class|using|enum class) (\w+)", private, re.M)
        others = re.findall(r"^\w[^(=\n]* (\w+)(?:\(| =|\{|;)", private, re.M)
        return {*types, *others, *re.findall(r"^int (main)\(", text, re.M)}


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@functools.cache
def digest_of(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def inputs_by_source(build: Path) -> dict[Path, list[Path]]:
    """What the compiler read for each source file, as Ninja recorded it."""
    inputs = {}
    resolve = functools.cache(lambda line: (build / line.strip()).resolve())
    for record in output_of("ninja", "-C", build, "-t", "deps").split("\n\n"):
        if paths := [resolve(line) for line in record.splitlines()[1:]]:
            inputs[paths[0]] = paths
    return inputs


def find_sources(build: Path, cache: Path) -> list[Source]:
    inputs = inputs_by_source(build)
    tool = [output_of("clang-tidy", "--version").strip().splitlines()[0], *TIDY]
    sources: dict[Path, Source] = {}  # The simulator compiles some files a second time.
    for entry in json.loads((build / "compile_commands.json").read_text()):
        # The build compiles several files as one, so each counts as having the headers of all.
        read = inputs[Path(entry["file"]).resolve()]
        paths = [path for path in read if path.suffix in (".c", ".cc")]
        headers = [digest_of(path) for path in read if path.suffix not in (".c", ".cc", ".cxx")]
        words = shlex.split(entry["command"])
        flags = tuple(words[1 : words.index("-o")])
        for path in paths:
            if ROOT not in path.parents or build in path.parents or "site-packages" in path.parts:
                continue
            key = [*tool, *flags, str(path), *map(digest_of, [*CONFIGS, path]), *headers]
            text = "\n".join(key).replace(str(ROOT), "")
            stamp = cache / hashlib.sha256(text.encode()).hexdigest()
            sources.setdefault(path, Source(path, flags, stamp))
    return list(sources.values())


def gather(sources: list[Source]) -> list[list[Source]]:
    groups: list[list[Source]] = []
    for source in sources:
        for group in groups:
            if len(group) < MOST_AT_ONCE and all(
                (other.path.parent, other.flags) == (source.path.parent, source.flags)
                and not other.private_names & source.private_names
                for other in group
            ):
                group.append(source)
                break
        else:
            groups.append([source])
    return sorted(groups, key=len, reverse=True)


def passes_together(group: list[Source], build: Path) -> bool:
    lines: list[str] = []
    for source in group:
        included = {line for line in lines if line.startswith("#include")}
        lines += [line for line in source.path.read_text().splitlines() if line not in included]
    with tempfile.TemporaryDirectory() as work:
        # It is configured by the directories above it, as the files themselves are.
        for config in CONFIGS:
            copy = work / config.relative_to(ROOT)
            copy.parent.mkdir(exist_ok=True)
            copy.write_bytes(config.read_bytes())
        joined = work / group[0].path.relative_to(ROOT)
        joined.parent.mkdir(parents=True, exist_ok=True)
        joined.write_text("\n".join(lines) + "\n")
        command = [*TIDY, str(joined), "--", *group[0].flags]
        return subprocess.run(command, cwd=build, capture_output=True).returncode == 0


def passes_alone(source: Source, build: Path) -> bool:
    command = [*TIDY, str(source.path), "--", *source.flags]
    result = subprocess.run(command, cwd=build, capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def count_failures(group: list[Source], build: Path) -> int:
    all_pass = len(group) > 1 and passes_together(group, build)
    passed = [source for source in group if all_pass or passes_alone(source, build)]
    if len(passed) == len(group) > 1 and not all_pass:
        print("these pass only one at a time, which is slow:", *(each.path.name for each in group))
    for source in passed:
        source.stamp.touch()
    return len(group) - len(passed)


def main(build: Path, cache: Path) -> int:
    cache.mkdir(parents=True, exist_ok=True)
    sources = find_sources(build, cache)
    groups = gather([source for source in sources if not source.stamp.exists()])
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = sum(pool.map(functools.partial(count_failures, build=build), groups))
    print(f"clang-tidy: {len(sources)} files, {failures} with findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), Path(sys.argv[2])))
