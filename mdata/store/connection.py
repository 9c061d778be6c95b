"""The connection to FiftyOne's database."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from typing import Any

import pymongo
from pymongo.database import Database
from pymongo.errors import DocumentTooLarge, InvalidURI, PyMongoError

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
    try:
        # Without the journal, a kill of mongod loses writes that it has acknowledged.
        return pymongo.MongoClient(uri, journal=True, appname="mdata", serverSelectionTimeoutMS=10_000)
    except (ValueError, InvalidURI) as error:
        raise MdataError(
            "FIFTYONE_DATABASE_URI is not like mongodb://user:password@server:27017. "
            "In a password, write @ as %40, : as %3A, / as %2F and % as %25."
        ) from error


@cache
def fiftyone_version() -> str:
    return version("fiftyone")


@contextmanager
def database_errors() -> Iterator[None]:
    try:
        yield
    except DocumentTooLarge as error:
        raise MdataError("One image's labels exceed MongoDB's 16 MB. Cut it into tiles.") from error
    except PyMongoError as error:
        cause, settings = re.split(r" \(configured timeouts|, Timeout|, full error", str(error))[0], database_settings()
        check = (
            "the server, user and password in FIFTYONE_DATABASE_URI"
            if settings.uri
            else f"the disk and the log in {settings.folder}"
        )
        raise MdataError(
            f"The database failed: {cause[:300].rstrip('.')}. Run the command again; if it still fails, check {check}."
        ) from error
