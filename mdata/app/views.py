"""Saved views in the App."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from bson import ObjectId

from mdata.curate.finding import Finding
from mdata.history.repository import Repository
from mdata.store import schema
from mdata.store.dataset import StoredDataset


class View(NamedTuple):
    name: str
    description: str
    sample_ids: Sequence[str]  # in the order in which they are shown


def replace_views(stored: StoredDataset, group: str, views: Sequence[View]) -> None:
    """Save each view as `group: name`, in the place of the group's earlier ones."""
    database, prefix = stored.database, f"{group}: "
    saved = database.views.find({"_dataset_id": stored.id}, {"name": True})
    earlier = [view["_id"] for view in saved if view["name"].startswith(prefix)]
    database.datasets.update_one({"_id": stored.id}, {"$pullAll": {"saved_views": earlier}})
    database.views.delete_many({"_id": {"$in": earlier}})
    for view in views:
        stage = {
            "_cls": "fiftyone.core.stages.Select",
            "kwargs": [["sample_ids", list(view.sample_ids)], ["ordered", True]],
        }
        record = {
            "_id": ObjectId(),
            "_dataset_id": stored.id,
            "name": prefix + view.name,
            "slug": schema.slug(prefix + view.name),
            "description": view.description,
            "view_stages": [json.dumps(stage)],
            "created_at": schema.now(),
            "last_modified_at": schema.now(),
        }
        database.views.insert_one(record)
        database.datasets.update_one({"_id": stored.id}, {"$push": {"saved_views": record["_id"]}})


def save_audit_views(repository: Repository, findings: Sequence[Finding]) -> None:
    views = [View(finding.kind, f"{finding.message} {finding.cure}", finding.sample_ids) for finding in findings]
    with repository.store() as stored:
        replace_views(stored, "audit", views)
