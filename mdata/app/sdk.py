"""FiftyOne's SDK, which takes seconds to import, for the few things that need it."""

import logging
import os
from typing import Any

from mdata.app.views import save_project_views
from mdata.core.errors import MdataError
from mdata.core.progress import SILENT
from mdata.store.connection import connect
from mdata.store.dataset import StoredDataset
from mdata.store.service import local_port
from mdata.store.settings import database_settings


def prepare_environment() -> None:
    """For FiftyOne in this process and in those that it starts."""
    settings = database_settings()
    os.environ["FIFTYONE_DO_NOT_TRACK"] = "true"
    if not settings.uri:  # left to itself, FiftyOne joins any database service of the user, on whatever folder
        os.environ["FIFTYONE_PRIVATE_DATABASE_PORT"] = str(local_port(settings.folder, SILENT))


def import_fiftyone() -> Any:
    prepare_environment()
    import fiftyone

    logging.getLogger("fiftyone").setLevel(logging.WARNING)
    return fiftyone


def ids_in_view(dataset_name: str, view_name: str) -> list[str]:
    """The images of a saved view. Its name may lack the group: `missed objects` for `review: missed objects`."""
    if stored := StoredDataset.find(connect(SILENT), dataset_name):
        save_project_views(stored)
    dataset = import_fiftyone().load_dataset(dataset_name, reload=True)
    names = dataset.list_saved_views()
    if not (fitting := [name for name in names if view_name in (name, name.partition(": ")[2])]):
        views = f"The views are: {', '.join(names)}." if names else "`mdata app` and `mdata audit` save views."
        raise MdataError(f"There is no tag and no saved view {view_name!r}. {views}")
    view = dataset.load_saved_view(view_name if view_name in fitting else fitting[0])
    return view.values("sample_id" if view._is_generated else "id")
