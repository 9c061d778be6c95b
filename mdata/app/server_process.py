"""FiftyOne's App server with mdata's plugin and guards, as a program: ADDRESS PORT."""

import asyncio
import gc
import os
import sys
from importlib.resources import files
from pathlib import Path

from mdata.core.collector import collector_paused
from mdata.core.files import write_atomically


def main(address: str, port: int) -> None:
    os.environ.pop("FIFTYONE_DISABLE_SERVICES", None)
    os.environ["FIFTYONE_SERVER"] = "1"
    with collector_paused():  # it would take nearly half of the time of these imports
        import fiftyone
        from fiftyone.server.main import start_server

        from mdata.app.edit_guard import guard_edits
        from mdata.app.view_guard import guard_views

        gc.freeze()
    guard_edits()
    guard_views()
    _install_plugin(Path(fiftyone.config.plugins_dir, "@mdata", "review"))
    asyncio.Server.wait_closed = _without_waiting  # type: ignore[method-assign,assignment]
    start_server(port=port, address=address)


async def _without_waiting(_: asyncio.Server) -> None:
    """An open tab never closes its connection, so the server would never end. Requests still get 3 s to finish."""


def _install_plugin(folder: Path) -> None:
    """An App that the user starts through FiftyOne finds it there too."""
    package = files("mdata.app")
    scripts = sorted((package / "scripts").iterdir(), key=lambda script: script.name)
    bundle = b"".join(b"{\n%s}\n" % script.read_bytes() for script in scripts)  # each in a scope of its own
    write_atomically(folder / "index.js", b'"use strict";\n' + bundle)
    write_atomically(folder / "__init__.py", b"from mdata.app.operators import register\n")
    write_atomically(folder / "fiftyone.yml", (package / "fiftyone.yml").read_bytes())


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
