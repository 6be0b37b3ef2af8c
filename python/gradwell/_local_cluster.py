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
_SIGNAL_BASE = 128
_ERROR_PREFIX = "gradwell: "
# For the last of the launcher's log, in seconds. Nobody may be reading sys.stderr.
_RELAY_TIMEOUT = 5


class LocalCluster:
    """Servers and a master that are restarted when they die. It is ready when this returns.

    By default it has two servers, and each holds a copy of the whole model. It stops on `close`,
    at the end of a `with` block, and with this process. With a `checkpoint_dir` it resumes from
    what is there, and takes a checkpoint as it stops.

    The arguments are the flags of `gradwell run`. Times are in seconds, and `memory_limit`, which
    is each server's, is in bytes.
    """

    address: str

    def __init__(
        self,
        servers: int | None = None,
        replicas: int | None = None,
        checkpoint_dir: Path | None = None,
        *,
        shards: int | None = None,
        checkpoint_every: float | None = None,
        restore: Path | None = None,
        lease: float | None = None,
        failover_after: float | None = None,
        task_timeout: float | None = None,
        memory_limit: int | None = None,
        spill_dir: Path | None = None,
    ) -> None:
        command = [EXECUTABLE, "launcher", f"--parent={os.getpid()}", f"--max-restarts={2**32 - 1}"]
        # With a master of its own, it never joins the cluster that GRADWELL_CLUSTER names.
        command += ["--masters=1", f"--log-level={_core.log_level()}"]
        flags: list[tuple[str, object, Callable[[str, object], object]]] = [
            ("servers", servers, _positive),
            ("memory_limit", memory_limit, _positive),
            ("spill_dir", spill_dir, _path_text),
            ("replicas", replicas, _arguments.whole),
            ("shards", shards, _arguments.whole),
            ("checkpoint_dir", checkpoint_dir, _path_text),
            ("restore", restore, _path_text),
            ("checkpoint_every", checkpoint_every, _arguments.number),
            ("lease", lease, _arguments.number),
            ("failover_after", failover_after, _arguments.number),
            ("task_timeout", task_timeout, _arguments.number),
        ]
        for name, value, check in flags:
            if value is not None:
                command.append(f"--{name.replace('_', '-')}={check(name, value)}")
        self._owes_checkpoint = False
        self._launcher = _Launcher(command)
        atexit.register(self.close)
        try:
            self.address = self._launcher.await_address()
        except BaseException:
            self.close()
            raise
        self._owes_checkpoint = checkpoint_dir is not None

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
        """Stops the cluster. Raises `Error` if the last checkpoint fails."""
        atexit.unregister(self.close)
        owes_checkpoint, self._owes_checkpoint = self._owes_checkpoint, False
        failure = self._launcher.stop()
        if failure is not None and owes_checkpoint:
            raise failure

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, exception: BaseException | None, traceback: object) -> None:
        try:
            self.close()
        except Error as failure:
            if exception is None or (isinstance(exception, SystemExit) and not exception.code):
                raise
            exception.add_note(f"The local cluster failed too: {failure}")

    def _run(self, *arguments: str) -> str:
        if not self._launcher.is_running():
            raise Error(f"the local cluster at {self.address} has stopped")
        command = [EXECUTABLE, *arguments, f"--cluster={self.address}", "--log-level=error"]
        command.append("--log-format=text")
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if result.returncode != 0:
            raise _failure(result.returncode, result.stderr)
        return result.stdout


def _positive(name: str, value: object) -> int:
    return _arguments.whole(name, value, least=1)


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
                text = _as_text(line)
                if self._is_ready:
                    if text.startswith(_ERROR_PREFIX):
                        self._last_words = text
                elif self._last_words or text.startswith(_ERROR_PREFIX):
                    self._last_words += text
                    continue
                with contextlib.suppress(AttributeError, OSError, ValueError):
                    sys.stderr.write(line)

    def await_address(self) -> str:
        assert self._process.stdout is not None
        with self._process.stdout as output:
            address: str = output.readline().strip()
        if not address:
            self._relay.join(_RELAY_TIMEOUT)
            raise _failure(self._process.wait(), self._last_words)
        self._is_ready = True
        return address

    def is_running(self) -> bool:
        return os.getpid() != self._owner or self._process.poll() is None

    def stop(self) -> Error | None:
        """Returns the launcher's failure, unless it ended as a signal asks it to."""
        if os.getpid() != self._owner:
            return None
        try:
            self._process.terminate()
            self._process.wait()
        finally:
            self._process.kill()  # After Ctrl-C in its last checkpoint. Its children die with it.
            status = self._process.wait()
        self._relay.join(_RELAY_TIMEOUT)
        if status < 0:
            return Error(f"no last checkpoint was taken: signal {-status} killed the launcher")
        return _failure(status, self._last_words) if 0 < status < _SIGNAL_BASE else None
