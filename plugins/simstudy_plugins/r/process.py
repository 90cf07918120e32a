"""An R process that answers requests, and ends when this process does."""

from __future__ import annotations

import contextlib
import os
import secrets
import shutil
import signal
import socket
import struct
import subprocess
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from simstudy.interfaces import InputError
from simstudy_plugins.r.values import Encoded, decode, list_of, texts

#: R's side of the conversation.
SCRIPTS = (Path(__file__).with_name("server.R"), Path(__file__).with_name("contents.R"))

_NO_R = (
    "R is needed, and there is no Rscript on the PATH. Get it from https://cran.r-project.org, "
    "or with `apt install r-base-core`, `brew install r` or `conda install -c conda-forge r-base`; "
    "on a cluster, try `module load R`"
)
#: R cannot notice that Python has gone while it computes. A shell beside it waits for the end of
#: standard input, which comes however Python ends, and then kills it. `exec` gives R the `$$`.
_WITH_WATCHER = 'exec 3<&0; { read line <&3; kill -9 $$; } 2>/dev/null & exec "$@" </dev/null 3<&-'
_LENGTH = struct.Struct("=i")
_POLL_SECONDS = 0.05
#: An R that has hung up gets this long to end by itself, which tells us why it did.
_EXIT_SECONDS = 2
_STDERR = 2


class RError(Exception):
    """An error in R. Its note is R's traceback."""


class RWarning(UserWarning):
    """A warning in R."""


class RProcess:
    """A running R, in whose global environment a study's files can be sourced.

    The two talk over a socket on this machine, as R's own `parallel` does, which leaves standard
    output to the user's code.

    Args:
        folder: R's working directory, if this machine has it.
        read_source: From the path that R code gives to `source`, to that file's text.

    Attributes:
        unread: How many replies R still owes.
    """

    def __init__(self, folder: Path, read_source: Callable[[str], str]) -> None:
        self._read_source = read_source
        self._held: Encoded | None = None
        self.unread = 0
        password = secrets.token_hex()
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self._process = _start(folder, listener.getsockname()[1], password)
            try:
                self._socket = self._accept(listener, password.encode())
            except BaseException:
                self._kill()
                raise
        self._replies = self._socket.makefile("rb")

    @property
    def is_running(self) -> bool:
        """Whether it can still take requests."""
        return self._process.poll() is None

    def request(self, action: str, *arguments: Encoded) -> Any:
        """The value of one of the actions in server.R. R's warnings and errors are raised here."""
        self.send(action, [arguments])
        return self.reply()

    def hold(self, block: Encoded) -> None:
        """Have R keep a block's data frames, which cross once however many estimators read them."""
        if block != self._held:
            self._held = None
            self.request("hold", block)
            self._held = block

    def send(self, action: str, calls: Sequence[Sequence[Encoded]]) -> None:
        """Ask for an action on each set of arguments. R then works on while replies are read."""
        name = texts([action])
        self.unread = len(calls)
        with self._talking():
            self._write(list_of([list_of([name, *arguments]) for arguments in calls]))

    def reply(self) -> Any:
        """The next value that was asked for. R's warnings and errors are raised here."""
        with self._talking():
            reply = self._next_reply()
        self.unread -= 1
        (outcome,), value, messages = reply
        for message in messages:
            warnings.warn(message, RWarning, stacklevel=1)
        if outcome == "error":
            message, *calls = value
            error = RError(message)
            error.add_note("\n".join(["R's traceback (most recent call last):", *calls]))
            raise error
        return value

    def close(self) -> None:
        """End R."""
        self.unread = 0
        self._replies.close()
        self._socket.close()
        self._kill()

    @contextlib.contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except (OSError, EOFError):
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_EXIT_SECONDS)
            self.close()
            raise RError(self._cause_of_end()) from None

    def _next_reply(self) -> list[Any]:
        """R's reply. On the way it may ask for files to source."""
        while True:
            (length,) = _LENGTH.unpack(self._read(_LENGTH.size))
            reply: list[Any] = decode(self._read(length))
            if reply[0] != ["source"]:
                return reply
            try:
                self._write(texts(["text", self._read_source(reply[1][0])]))
            except InputError as error:
                self._write(texts(["error", str(error)]))

    def _write(self, value: Encoded) -> None:
        message = value.message
        self._socket.sendall(_LENGTH.pack(len(message)) + message)

    def _read(self, length: int) -> bytes:
        content = self._replies.read(length)
        if len(content) < length:
            raise EOFError
        return content

    def _accept(self, listener: socket.socket, password: bytes) -> socket.socket:
        """R's connection. Other users of this machine can reach the port, but lack the password."""
        listener.settimeout(_POLL_SECONDS)
        while self.is_running:
            with contextlib.suppress(TimeoutError), contextlib.ExitStack() as unless_accepted:
                connection = unless_accepted.enter_context(listener.accept()[0])
                connection.settimeout(_EXIT_SECONDS)
                if secrets.compare_digest(connection.recv(len(password)), password):
                    connection.settimeout(None)
                    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    unless_accepted.pop_all()
                    return connection
        raise InputError(f"R did not start: {self._cause_of_end()}. It must be R 4.1 or later")

    def _kill(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()
        self._process.kill()
        self._process.wait()

    def _cause_of_end(self) -> str:
        code = self._process.returncode
        if code >= 0:
            return f"R quit with status {code}"
        return f"R crashed ({signal.strsignal(-code)})"


def _start(folder: Path, port: int, password: str) -> subprocess.Popen[bytes]:
    rscript = shutil.which("Rscript")
    if rscript is None:
        raise InputError(_NO_R)
    command = [str(Path(rscript).absolute()), *map(str, SCRIPTS), str(port)]
    if os.name == "posix":
        command = ["/bin/sh", "-c", _WITH_WATCHER, "simstudy", *command]
    return subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=_STDERR,
        cwd=folder if folder.is_dir() else None,
        env={**os.environ, "SIMSTUDY_R_PASSWORD": password},
    )
