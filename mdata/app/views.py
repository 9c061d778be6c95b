"""Writes the App's saved views. All of mdata's views are written here, without FiftyOne's SDK."""

import json
from collections.abc import Sequence

from bson import ObjectId

from mdata.app import stages
from mdata.app.review_views import REVIEW, View, batch_view, drafts_view, labels_only, project_views, run_views
from mdata.curate.finding import Finding
from mdata.editing.batches import Batch
from mdata.history.repository import Repository
from mdata.store import schema
from mdata.store.connection import Document
from mdata.store.dataset import StoredDataset

_AUDIT = "audit: "


def save_audit_views(repository: Repository, findings: Sequence[Finding]) -> None:
    with repository.store() as stored:
        without_overlays = labels_only(stored)
        views = [
            View(
                _AUDIT + finding.kind,
                f"{finding.message} {finding.cure} {finding.command}".rstrip(),
                [stages.select(finding.sample_ids), without_overlays],
            )
            for finding in findings
        ]
        _replace_group(stored, _AUDIT, views)


def save_drafts_view(repository: Repository) -> None:
    with repository.store() as stored:
        _save(stored, drafts_view(stored))


def save_project_views(stored: StoredDataset) -> None:
    """The review views that need no run. Those of a run stay as they are."""
    for view in project_views(stored):
        _save(stored, view)


def save_app_views(stored: StoredDataset, run: str | None, batches: Sequence[Batch], *, dark_pending: bool) -> None:
    """All the review views, in the place of the earlier ones. The audit's views lose sight of any newer run."""
    views = [*(run_views(stored, run) if run else ()), *project_views(stored, dark_pending=dark_pending)]
    views += [batch_view(stored, batch) for batch in batches]
    _replace_group(stored, REVIEW, views)
    without_overlays = json.dumps(labels_only(stored))
    for record in _group(stored, _AUDIT):
        selection = record["view_stages"][0]
        stored.database.views.update_one(
            {"_id": record["_id"]}, {"$set": {"view_stages": [selection, without_overlays]}}
        )


def _group(stored: StoredDataset, prefix: str) -> list[Document]:
    return list(stored.database.views.find({"_dataset_id": stored.id, "name": {"$regex": f"^{prefix}"}}))


def _replace_group(stored: StoredDataset, prefix: str, views: Sequence[View]) -> None:
    names = {view.name for view in views}
    outdated = [record["_id"] for record in _group(stored, prefix) if record["name"] not in names]
    stored.database.datasets.update_one({"_id": stored.id}, {"$pullAll": {"saved_views": outdated}})
    stored.database.views.delete_many({"_id": {"$in": outdated}})
    for view in views:
        _save(stored, view)


def _save(stored: StoredDataset, view: View) -> None:
    """A view that exists is changed in place, so that an App that has it open keeps it."""
    identity = {"_dataset_id": stored.id, "slug": schema.slug(view.name)}
    content = {
        "name": view.name,
        "description": view.description,
        "view_stages": [json.dumps(stage) for stage in view.stages],
        "last_modified_at": schema.now(),
    }
    record = stored.database.views.find_one_and_update(
        identity,
        {"$set": content, "$setOnInsert": {"_id": ObjectId(), "created_at": schema.now()}},
        projection={"_id": True},
        upsert=True,
        return_document=True,
    )
    assert record is not None
    stored.database.datasets.update_one({"_id": stored.id}, {"$addToSet": {"saved_views": record["_id"]}})
