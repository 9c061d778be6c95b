"""The FiftyOne App: the one place that pays for importing FiftyOne's SDK."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from io import StringIO
from typing import Any

from mdata.core.errors import MdataError
from mdata.core.progress import SILENT
from mdata.store.schema import TRUTH
from mdata.store.service import local_port
from mdata.store.settings import database_settings

ADDRESS = "127.0.0.1"  # the App's panels can run code, so it is never offered to the network
USUAL_PORT = 5151
_COLOURS = ("#19b5fe", "#ff1744")  # truth, predictions


@contextmanager
def serve(dataset_name: str, predictions_field: str | None, hidden_outcome: str, port: int | None) -> Iterator[str]:
    """Run the App and yield its address. With predictions, it opens on the images that have them."""
    port = _free_port(port)
    fiftyone = _import_fiftyone()
    dataset = fiftyone.load_dataset(dataset_name, reload=True)
    shown = [TRUTH, predictions_field] if predictions_field else [TRUTH]
    dataset.app_config.active_fields = fiftyone.core.odm.dataset.ActiveFields(exclude=False, paths=shown)
    scheme = dataset.app_config.color_scheme or fiftyone.ColorScheme()
    coloured = {field["path"] for field in scheme.fields or ()}  # users' own choices stay
    scheme.fields = [*(scheme.fields or ())] + [
        {"path": path, "fieldColor": colour}
        for path, colour in zip(shown, _COLOURS, strict=False)
        if path not in coloured
    ]
    dataset.app_config.color_scheme = scheme
    dataset.save()
    view = dataset.view()
    if predictions_field:
        confident = fiftyone.ViewField("outcome") != hidden_outcome
        view = dataset.exists(predictions_field).filter_labels(predictions_field, confident, only_matches=False)
    with redirect_stdout(StringIO()):  # its greeting
        session = fiftyone.launch_app(view, address=ADDRESS, port=port, remote=True)
    try:
        yield f"http://{ADDRESS}:{port}"
    finally:
        session.close()


def _import_fiftyone() -> Any:
    settings = database_settings()
    os.environ["FIFTYONE_DO_NOT_TRACK"] = "true"
    if not settings.uri:  # left to itself, FiftyOne joins any database service of the user, on whatever folder
        os.environ["FIFTYONE_PRIVATE_DATABASE_PORT"] = str(local_port(settings.folder, SILENT))
    import fiftyone

    logging.getLogger("fiftyone").setLevel(logging.WARNING)
    return fiftyone


def _free_port(requested: int | None) -> int:
    """On a busy port FiftyOne would take over the App that is there, which may be another project's."""
    for port in [requested] if requested else range(USUAL_PORT, USUAL_PORT + 100):
        try:
            socket.create_server((ADDRESS, port)).close()
        except OSError:
            continue
        return port
    raise MdataError(f"Port {requested or USUAL_PORT} is in use. Choose another with --port.")
