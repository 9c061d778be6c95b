"""The App's web server. It takes seconds to start, so it starts first, while mdata works out what to show."""

import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO

from mdata.app.sdk import prepare_environment
from mdata.core.errors import MdataError
from mdata.store.service import start_wrapped
from mdata.store.settings import fiftyone_folder

ADDRESS = "127.0.0.1"  # the App's panels can run code, so it is never offered to the network
_USUAL_PORT = 5151
_PATIENCE_S = 180


@dataclass(frozen=True)
class Server:
    port: int
    wrapper: subprocess.Popen[bytes]
    output: IO[bytes]

    def wait_until_up(self) -> None:
        deadline = time.monotonic() + _PATIENCE_S
        while self.wrapper.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection((ADDRESS, self.port), timeout=1):
                return
            time.sleep(0.05)
        self.output.seek(0)
        last_words = self.output.read().decode(errors="replace").strip().rpartition("\n")[2]
        raise MdataError(f"The App's server did not start on port {self.port}: {last_words or 'it does not answer'}.")

    def stop(self) -> None:
        """FiftyOne calls this when its session closes."""
        assert self.wrapper.stdin is not None
        self.wrapper.stdin.close()


@contextmanager
def starting_server(requested_port: int | None) -> Iterator[Server]:
    port = _free_port(requested_port)
    prepare_environment()
    command = ["--51-service", "server", sys.executable, "main.py", "--port", str(port), "--address", ADDRESS]
    with tempfile.TemporaryFile() as output, start_wrapped(command, fiftyone_folder() / "server", output) as wrapper:
        yield Server(port, wrapper, output)


def _free_port(requested: int | None) -> int:
    """On a busy port FiftyOne would take over the App that is there, which may be another project's."""
    for port in [requested] if requested else range(_USUAL_PORT, _USUAL_PORT + 100):
        with suppress(OSError), socket.create_server((ADDRESS, port)):
            return port
    raise MdataError(f"Port {requested or _USUAL_PORT} is in use. Choose another with --port.")
