"""The connection to FiftyOne's database."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from typing import Any

import pymongo
from pymongo.database import Database
from pymongo.errors import DocumentTooLarge, PyMongoError

from mdata.core.errors import MdataError
from mdata.core.progress import Reporter
from mdata.store.service import local_port
from mdata.store.settings import database_settings

Document = dict[str, Any]


def connect(reporter: Reporter) -> Database[Document]:
    settings = database_settings()
    return _client(settings.uri or f"mongodb://127.0.0.1:{local_port(settings.folder, reporter)}")[settings.name]


@cache
def _client(uri: str) -> pymongo.MongoClient[Document]:
    # Without the journal, a kill of mongod loses writes that it has acknowledged.
    return pymongo.MongoClient(uri, journal=True, appname="mdata", serverSelectionTimeoutMS=10_000)


@cache
def fiftyone_version() -> str:
    return version("fiftyone")


@contextmanager
def database_errors() -> Iterator[None]:
    try:
        yield
    except DocumentTooLarge as error:
        raise MdataError("One image's labels and predictions exceed MongoDB's 16 MB. Cut it into tiles.") from error
    except PyMongoError as error:
        cause = str(error).partition(", Timeout")[0].partition(", full error")[0][:300]
        raise MdataError(f"The database failed: {cause}. Run the command again, or see `mdata doctor`.") from error
