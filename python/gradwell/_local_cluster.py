"""A cluster of real processes on this machine, under a launcher process of its own."""

import atexit
import contextlib
import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import IO, Any, Self

from gradwell import _arguments, _core
from gradwell._arguments import Path
from gradwell._errors import Error, InvalidArgument

EXECUTABLE = os.path.join(os.path.dirname(os.path.abspath(__file__)), "bin", "gradwell")

_BAD_INPUT = 2
_ERROR_PREFIX = "gradwell: "


class LocalCluster:
    """Servers and a master that are restarted when they die. It is ready when this returns.

    It stops on `close`, at the end of a `with` block, and with this process. With a
    `checkpoint_dir` it resumes from what is there, and tries to take a checkpoint as it stops.
    The arguments are the flags of `gradwell run`, with times in seconds.
    """

    address: str

    def __init__(
        self,
        servers: int = 1,
        replicas: int | None = None,
        checkpoint_dir: Path | None = None,
        *,
        shards: int | None = None,
        checkpoint_every: float | None = None,
        restore: Path | None = None,
        lease: float | None = None,
        task_timeout: float | None = None,
    ) -> None:
        command = [EXECUTABLE, "launcher", f"--parent={os.getpid()}", f"--max-restarts={2**32 - 1}"]
        command += [f"--log-level={_core.log_level()}"]
        command += [f"--servers={_arguments.whole('servers', servers, least=1)}"]
        flags: list[tuple[str, object, Callable[[str, object], object]]] = [
            ("replicas", replicas, _arguments.whole),
            ("shards", shards, _arguments.whole),
            ("checkpoint_dir", checkpoint_dir, _path_text),
            ("restore", restore, _path_text),
            ("checkpoint_every", checkpoint_every, _arguments.number),
            ("lease", lease, _arguments.number),
            ("task_timeout", task_timeout, _arguments.number),
        ]
        for name, value, check in flags:
            if value is not None:
                command.append(f"--{name.replace('_', '-')}={check(name, value)}")
        self._launcher = _Launcher(command)
        atexit.register(self.close)
        try:
            self.address = self._launcher.await_address()
        except BaseException:
            self.close()
            raise

    @property
    def dashboard(self) -> str:
        """The URL of the master's dashboard, with the user's default token if it has that."""
        master = self.status()["master"]
        if master is None:
            raise Error("the master is being restarted")
        return f"{master['http']}/{_core.link_fragment()}"

    def status(self) -> dict[str, Any]:
        """What `gradwell status --json` prints."""
        return dict(json.loads(self._run("status", "--json")))

    def scale(self, servers: int) -> None:
        """Returns once the shards have moved. Training goes on meanwhile."""
        self._run("scale", f"--servers={_arguments.whole('servers', servers, least=1)}")

    def close(self) -> None:
        atexit.unregister(self.close)
        self._launcher.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _run(self, *arguments: str) -> str:
        if not self._launcher.is_running():
            raise Error(f"the local cluster at {self.address} has stopped")
        command = [EXECUTABLE, *arguments, f"--cluster={self.address}", "--log-level=error"]
        command.append("--log-format=text")
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if result.returncode != 0:
            raise _failure(result.returncode, result.stderr)
        return result.stdout


def _path_text(name: str, value: object) -> str:
    return os.fsdecode(_arguments.path(name, value))


def _as_text(line: str) -> str:
    """The launcher's own failure as it would read without GRADWELL_LOG_FORMAT=json."""
    with contextlib.suppress(ValueError, TypeError, KeyError):
        record = json.loads(line)
        if record["level"] == "error" and "source" not in record:
            return f"{_ERROR_PREFIX}{record['message']}\n"
    return line


def _failure(status: int, output: str) -> Error:
    message = output.strip().removeprefix(_ERROR_PREFIX) or f"gradwell ended with status {status}"
    return InvalidArgument(message) if status == _BAD_INPUT else Error(message)


class _Launcher:
    """In a session of its own, so that Ctrl-C at a prompt does not stop the cluster."""

    def __init__(self, command: list[str]) -> None:
        self._owner = os.getpid()
        self._is_ready = False
        self._last_words = ""
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            start_new_session=True,
        )
        self._relay = threading.Thread(
            target=self._pass_on, args=[self._process.stderr], daemon=True
        )
        self._relay.start()

    def _pass_on(self, log: IO[str]) -> None:
        """To sys.stderr, which a notebook shows. A failure to start is raised instead."""
        with log:
            for line in log:
                text = line if self._is_ready else _as_text(line)
                if not self._is_ready and (self._last_words or text.startswith(_ERROR_PREFIX)):
                    self._last_words += text
                    continue
                with contextlib.suppress(AttributeError, OSError, ValueError):
                    sys.stderr.write(line)

    def await_address(self) -> str:
        assert self._process.stdout is not None
        with self._process.stdout as output:
            address: str = output.readline().strip()
        if not address:
            self._relay.join()
            raise _failure(self._process.wait(), self._last_words)
        self._is_ready = True
        return address

    def is_running(self) -> bool:
        return os.getpid() != self._owner or self._process.poll() is None

    def stop(self) -> None:
        if os.getpid() != self._owner:
            return
        try:
            self._process.terminate()
            self._process.wait()
        finally:
            self._process.kill()  # After Ctrl-C in its last checkpoint. Its children die with it.
            self._process.wait()
        self._relay.join()
