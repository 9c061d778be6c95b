"""Changes to FiftyOne's App server, so that a save changes exactly the label that was touched.

FiftyOne's editor saves a patch that names labels by their position in the list that it loaded. That goes wrong where a
view has filtered the list, or a command has changed it since. So the editor is always given an image's whole lists,
the server remembers what it gave, and a save is refused unless the store still holds just that. Datasets that are not
mdata's are left alone.
"""

import json
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from functools import cache
from hashlib import sha256
from typing import Any

from bson import ObjectId
from fiftyone.core.json import stringify
from fiftyone.server import query
from fiftyone.server.decorators import route
from fiftyone.server.filters import SampleFilter
from fiftyone.server.routes import sample as sample_routes
from fiftyone.server.routes.tag import Tag
from fiftyone.server.utils.datasets import get_dataset
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from mdata.core.errors import MdataError
from mdata.core.objects import NO_OBJECTS
from mdata.core.progress import SILENT
from mdata.store.connection import Document, connect
from mdata.store.dataset import StoredDataset
from mdata.store.labels import objects_document
from mdata.store.schema import DRAFTS, SCORING_PREFIX, TRUTH, declared_type, derived_fields, now

_STAMP = "last_modified_at"
_CHANGED = "Not saved: this image was changed elsewhere while it was open. Please make your last edit again."

# (sample id, the stamp that the editor sends back with a save) -> the digest of the labels that it was given
_given: dict[tuple[ObjectId, datetime], bytes] = {}

Handler = Callable[[Any, Request], Awaitable[Response]]
Check = Callable[[StoredDataset, Request, list[Document]], Request]


@cache
def guard_edits() -> None:
    query.paginate_samples = _with_whole_labels(query.paginate_samples)
    Tag.post = route(_with_whole_labels_after_tagging(Tag.post.__wrapped__), parse_body=True)
    sample_routes.Sample.patch = _guarded(sample_routes.Sample.patch, _check_image_edit)
    sample_routes.SampleField.patch = _guarded(sample_routes.SampleField.patch, _check_patch_edit)


def _with_whole_labels(paginate_samples: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
    async def paginate(dataset_name: str, *arguments: Any, pagination_data: bool, **options: Any) -> Any:
        page = await paginate_samples(dataset_name, *arguments, pagination_data=pagination_data, **options)
        is_open_image = not pagination_data  # and not the grid
        if is_open_image and (stored := _project_dataset(dataset_name)):
            for edge in page.edges:
                edge.node.sample["_filtered_out"] = []  # by which the plugin also knows a project's image
                if "_sample_id" not in edge.node.sample:  # else it is a patch, whose label is saved by id
                    _make_whole(stored, edge.node.sample)
        return page

    return paginate


def _with_whole_labels_after_tagging(tag: Callable[..., Awaitable[Document]]) -> Callable[..., Awaitable[Document]]:
    """Tagging an open image answers with that image, which takes the place of the one that the editor was given."""

    async def tag_and_reopen(endpoint: Any, request: Request, data: Document) -> Document:
        answer = await tag(endpoint, request, data)
        if not _project_dataset(data["dataset"]):
            return answer
        reopened = []
        for sample in answer["samples"]:
            only = SampleFilter(id=sample["_id"])
            page = await query.paginate_samples(
                data["dataset"], data["view"], None, 1, sample_filter=only, pagination_data=False
            )
            reopened += [edge.node.sample for edge in page.edges]
        return {"samples": stringify(reopened)}

    return tag_and_reopen


def _make_whole(stored: StoredDataset, shown: Document) -> None:
    """`_filtered_out` lists what the view left out, which the plugin hides until the user turns to Annotate."""
    document = _read(stored, shown["_id"])
    if _given.get((document["_id"], document[_STAMP])) not in (None, _digest(document)):
        # A class rename leaves the stamp as it is. A new one tells this editor from those that have the old names.
        stored.samples.update_one({"_id": document["_id"]}, {"$set": {_STAMP: now()}})
        document = _read(stored, shown["_id"])
    _remember(document)

    label_fields = _label_fields(document)
    in_view = {label["_id"] for name in label_fields for label in _labels(shown.get(name))}
    shown["_filtered_out"] = [
        {"field": name, "id": str(label["_id"])}
        for name, field in label_fields.items()
        for label in _labels(field)
        if name in shown and label["_id"] not in in_view
    ]
    shown.update(label_fields, last_modified_at=document[_STAMP])


def _guarded(save: Handler, check: Check) -> Handler:
    async def guarded_save(endpoint: Any, request: Request) -> Response:
        dataset = get_dataset(request.path_params["dataset_id"])
        if (stored := _project_dataset(dataset.name)) is None:
            return await save(endpoint, request)
        try:
            request = check(stored, request, await request.json())
            dataset.reload()  # the SDK writes back whole samples, and may hold an outdated one in memory
            response = await save(endpoint, request)
            if response.status_code == 412:  # given the newer labels, the editor would write its own over them
                raise MdataError(_CHANGED)
        except MdataError as error:
            return JSONResponse([str(error)], status_code=400, headers={"x-mdata-refused": "true"})
        if response.status_code == 200:  # the editor goes on from the whole sample in the response
            _remember(_read(stored, ObjectId(request.path_params["sample_id"])))
        return response

    return guarded_save


def _check_image_edit(stored: StoredDataset, request: Request, operations: list[Document]) -> Request:
    """Returns the request with the present stamp, as a change to other fields, such as the fold, is no conflict."""
    fields = {operation["path"].split("/")[1] for operation in operations}
    document = _editable_document(stored, request, fields)
    stamp = sample_routes.get_if_last_modified_at(request)
    if stamp and stamp.tzinfo:
        stamp = stamp.astimezone(UTC).replace(tzinfo=None)
    if _given.get((document["_id"], stamp)) != _digest(document):
        raise MdataError(_CHANGED)
    if TRUTH in fields and document.get(TRUTH) is None:
        _wait_for_done(stored, document["_id"])
    headers = [(name, value) for name, value in request.scope["headers"] if name != b"if-match"]
    headers.append((b"if-match", f'"{document[_STAMP].isoformat()}"'.encode()))
    restamped = Request({**request.scope, "headers": headers})
    restamped._body = request._body
    return restamped


def _wait_for_done(stored: StoredDataset, sample_id: ObjectId) -> None:
    """An image's first shape does not complete it. An empty list of drafts keeps it unlabelled until Done."""
    kind = declared_type(stored.record()["sample_fields"], DRAFTS)
    if kind:
        no_drafts = objects_document(NO_OBJECTS, (1, 1), kind)
        stored.samples.update_one({"_id": sample_id, DRAFTS: None}, {"$set": {DRAFTS: no_drafts}})


def _check_patch_edit(stored: StoredDataset, request: Request, _: list[Document]) -> Request:
    """A view of patches is a copy, which shows a label as it was when the view was made."""
    field, label_id = request.path_params["field_path"].split(".")[0], ObjectId(request.path_params["field_id"])
    document = _editable_document(stored, request, {field})
    patches = StoredDataset.find(stored.database, request.query_params.get("generated_dataset", ""))
    patch_id = ObjectId(request.query_params.get("generated_sample_id", label_id))
    patch = (patches and patches.samples.find_one({"_id": patch_id})) or {}
    present = [_content(label) for label in _labels(document.get(field)) if label["_id"] == label_id]
    edited = [_content(label) for label in _labels(patch.get(field)) if label["_id"] == label_id]
    if not present or present != edited:
        raise MdataError("Not saved: this label has changed since the patches were made. Edit it in its whole image.")
    return request


def _editable_document(stored: StoredDataset, request: Request, fields: set[str]) -> Document:
    document = _read(stored, ObjectId(request.path_params["sample_id"]))
    if derived := fields.intersection(derived_fields(stored.record()["sample_fields"])):
        raise MdataError(f"Not saved: mdata computes `{min(derived)}` itself, and would overwrite your edit.")
    if DRAFTS in fields and document.get(DRAFTS) is None:  # they would make a complete image unlabelled
        raise MdataError(f"Not saved: this image has no drafts to correct. Draw your shape in `{TRUTH}`.")
    if source_id := document.get("augmented_from"):
        source = stored.samples.find_one({"_id": ObjectId(source_id)}, {"original_path": True}) or {}
        original = source.get("original_path", "another image")
        raise MdataError(f"Not saved: this is an augmented copy of {original}. Edit that image; its copies follow it.")
    return document


def _project_dataset(name: str) -> StoredDataset | None:
    stored = StoredDataset.find(connect(SILENT), name)
    return stored if stored and stored.owner() else None


def _read(stored: StoredDataset, sample_id: ObjectId) -> Document:
    unread = dict.fromkeys(derived_fields(stored.record()["sample_fields"]), False)
    if (document := stored.samples.find_one({"_id": sample_id}, unread or None)) is None:
        raise MdataError("Not saved: this image is no longer in the project.")
    return document


def _remember(document: Document) -> None:
    _given[document["_id"], document[_STAMP]] = _digest(document)


def _label_fields(document: Document) -> dict[str, Document]:
    return {name: value for name, value in document.items() if name != "metadata" and _is_embedded(value)}


def _is_embedded(value: object) -> bool:
    return isinstance(value, dict) and "_cls" in value


def _labels(field: Document | None) -> list[Document]:
    """Of a field that holds one label, or a list such as `polylines`."""
    if not field:
        return []
    if "_id" in field:
        return [field]
    listed = (label for value in field.values() if isinstance(value, list) for label in value)
    return [label for label in listed if _is_embedded(label) and "_id" in label]


def _content(label: Document) -> Document:
    """Without a score's outcomes, which change behind the editor's back, and the empty values that the SDK adds."""
    return {
        key: value for key, value in label.items() if value not in (None, [], {}) and not key.startswith(SCORING_PREFIX)
    }


def _digest(document: Document) -> bytes:
    labels = {name: list(map(_content, _labels(field))) for name, field in _label_fields(document).items()}
    return sha256(json.dumps(labels, sort_keys=True, default=str).encode()).digest()
