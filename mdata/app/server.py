"""The App's web server. It takes seconds to start, so it starts first, while mdata works out what to show."""

import json
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from typing import IO

from filelock import FileLock
from platformdirs import user_cache_path

from mdata.app.sdk import prepare_environment
from mdata.app.stages import Stage
from mdata.core.errors import MdataError
from mdata.store.connection import Document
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

    @property
    def address(self) -> str:
        return f"http://{ADDRESS}:{self.port}"

    def show(self, dataset_record: Document, stages: Sequence[Stage]) -> None:
        """Say what a browser is to open on, as a session of FiftyOne's SDK would."""
        colours = dataset_record["app_config"].get("color_scheme") or {}
        state = {
            "dataset": dataset_record["name"],
            "view": stages,
            "color_scheme": {key: value for key, value in colours.items() if key != "_id"},
        }
        event = {"event": "state_update", "subscription": "mdata", "data": {"state": state}}
        self._wait_until_up()
        with closing(HTTPConnection(ADDRESS, self.port, timeout=_PATIENCE_S)) as connection:
            connection.request("POST", "/event", json.dumps(event))
            if (response := connection.getresponse()).status != 200:
                raise MdataError(f"The App's server could not open the project: {response.read().decode()[-300:]}")

    def _wait_until_up(self) -> None:
        deadline = time.monotonic() + _PATIENCE_S
        while self.wrapper.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection((ADDRESS, self.port), timeout=1):
                return
            time.sleep(0.02)
        self.output.seek(0)
        last_words = self.output.read().decode(errors="replace").strip().rpartition("\n")[2]
        raise MdataError(f"The App's server did not start on port {self.port}: {last_words or 'it does not answer'}.")


@contextmanager
def starting_server(requested_port: int | None) -> Iterator[Server]:
    with _reserved_port(requested_port) as port, tempfile.TemporaryFile() as output:
        prepare_environment()
        program = [sys.executable, "-P", "-m", "mdata.app.server_process", ADDRESS, str(port)]
        with start_wrapped(["--51-service", "server", *program], fiftyone_folder() / "server", output) as wrapper:
            yield Server(port, wrapper, output)


@contextmanager
def _reserved_port(requested: int | None) -> Iterator[int]:
    """On a busy port FiftyOne would take over the App that is there, which may be another project's.

    A server takes seconds to open its port, so a lock keeps an App that starts meanwhile away from it.
    """
    for port in [requested] if requested else range(_USUAL_PORT, _USUAL_PORT + 100):
        try:
            socket.create_server((ADDRESS, port)).close()
            held = FileLock(user_cache_path("mdata", appauthor=False) / f"port-{port}.lock").acquire(blocking=False)
        except OSError:
            continue
        with held:
            yield port
        return
    raise MdataError(f"Port {requested or _USUAL_PORT} is in use. Choose another with --port.")
