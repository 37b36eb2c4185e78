"""Starting confined processes, and learning how they ended."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from evo.errors import EvoError, Fault
from evo.sandbox.channel import Channel, Closed, Raised
from evo.sandbox.confine import missing
from evo.sandbox.policy import Policy, clean_environment

START_SECONDS = 300
"""Importing torch from a cold network file system can take minutes."""
_END_SECONDS = 60


@dataclass(frozen=True)
class Ending:
    code: int
    breach: str | None
    output: str

    @property
    def gate(self) -> str:
        return "limits" if self.breach else "run"

    def __str__(self) -> str:
        if self.breach:
            return self.breach
        how = f"exited with code {self.code}"
        if self.code < 0:
            how = f"died of signal {-self.code} ({signal.strsignal(-self.code)})"
        return f"{how}. Its last output:\n{self.output.strip()}" if self.output.strip() else how


class Process:
    """A child that answers calls. It ends, with all that it started, when this is closed or its owner dies."""

    def __init__(self, channel: Channel, server: Channel, last_words: Callable[[], str]) -> None:
        self._last_words = last_words
        self.channel = channel
        self._server = server
        self._ending: Ending | None = None
        self._owes_answer = False

    def call(self, method: str, timeout: float, /, fds: Sequence[int] = (), **arguments: Any) -> Any:
        return self.channel.call(method, timeout, fds, **arguments)

    def ask(self, method: str, /, **arguments: Any) -> Any:
        """A call made before any task or candidate has run there, so that a failure is ours or the machine's."""
        self.begin(method, **arguments)
        return self.answer()

    def begin(self, method: str, /, **arguments: Any) -> None:
        """`ask`, but other work can be done before the `answer`."""
        self._owes_answer = True
        with contextlib.suppress(Closed):  # the answer tells how it ended
            self.channel.send([method, arguments], (), START_SECONDS)

    def answer(self) -> Any:
        """Waits for the call that was begun, if there is one."""
        if not self._owes_answer:
            return None
        self._owes_answer = False
        try:
            return self.channel.result(START_SECONDS)
        except Raised as error:
            if error.kind == "EvoError":
                raise EvoError(str(error).removeprefix("EvoError: ")) from error
            raise Fault(f"A confined process could not start: {error}") from error
        except Closed as error:
            raise Fault(f"A confined process could not start: it {self.ending()}.") from error

    def kill(self) -> None:
        """Start to end it, without waiting."""
        with contextlib.suppress(OSError):
            self._server.socket.shutdown(socket.SHUT_WR)

    def ending(self) -> Ending:
        """End it and wait until it is gone."""
        if self._ending is None:
            self.kill()
            try:
                self._ending = Ending(*self._server.receive(_END_SECONDS))
            except (Closed, OSError) as error:
                raise Fault(f"The fork server is not answering. {self._last_words()}") from error
            finally:
                self._server.socket.close()
                self.channel.socket.close()
        return self._ending

    def close(self) -> None:
        with contextlib.suppress(Fault):
            self.ending()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class ForkServer:
    """Thread-safe. The server starts at once, in the background, and again if it is found dead."""

    def __init__(self, modules: Sequence[str], *, confined: bool) -> None:
        if confined and (lacking := missing()):
            raise EvoError(
                f"This machine lacks {lacking}, so model-written code cannot be confined; "
                "to run it with your own rights anyway, set judge.unconfined=true."
            )
        self._modules = modules
        self._lock = threading.Lock()
        self._start()

    def spawn(self, service: str, policy: Policy) -> Process:
        """`service` names a class, as `module:Class`, that is made in the child and given its channel."""
        (channel, childs), (owner, servers) = socket.socketpair(), socket.socketpair()
        with self._lock, childs, servers:
            if self._server.poll() is not None:
                self._stop()
                self._start()
            try:
                self._requests.send(
                    [service, asdict(policy)], [childs.fileno(), servers.fileno()], START_SECONDS
                )
            except Closed as error:
                raise Fault(f"The fork server died. {self._last_words()}") from error
        return Process(Channel(channel), Channel(owner), self._last_words)

    def close(self) -> None:
        with self._lock:
            self._stop()

    def _last_words(self) -> str:
        log = b"" if self._log.closed else os.pread(self._log.fileno(), 1 << 16, 0)
        return log.decode(errors="replace").strip().rpartition("\n")[2]

    def _start(self) -> None:
        ours, theirs = socket.socketpair()
        self._requests = Channel(ours)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the server
        with theirs:
            self._server = subprocess.Popen(
                [sys.executable, "-P", "-m", "evo.sandbox.server", str(theirs.fileno()), *self._modules],
                env=clean_environment() | {"HOME": str(Path.home()), "TMPDIR": tempfile.gettempdir()},
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the owner to handle
            )

    def _stop(self) -> None:
        self._requests.socket.close()
        try:
            self._server.wait(_END_SECONDS)
        except subprocess.TimeoutExpired:
            self._server.kill()
        self._log.close()
