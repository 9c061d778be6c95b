"""Stores a small synthetic project with today's code: python tests/stored/make.py VERSION

Run it for each release that changes a stored format. The archives of earlier ones are never made again.
"""

import io
import json
import os
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

import bson
from safetensors import safe_open

sys.path.insert(0, str(Path(__file__).parents[1]))

import mdata
from making import edit_json, scene, shape, write_image, write_scenes, write_text
from mdata.core.progress import SILENT
from mdata.store.connection import connect


def make(root):
    project, photos = mdata.Project(root), write_scenes(root / "photos", 12)
    extras = [shape("__ignore__", [(0, 0), (9, 9)], "rectangle"), shape("裂缝", [(1, 1), (30, 5)], "line", note="kept")]
    edit_json(photos / "0.json", lambda content: content["shapes"].extend(extras))
    edit_json(
        photos / "1.json",
        lambda content: content["shapes"][0].update(
            label="marker" if content["shapes"][0]["label"] == "rock" else "rock"
        ),
    )
    write_image(photos / "new.jpg", scene(20)[0])
    project.import_("labelme", photos), project.rename_class("marker", "ball")
    project.augment(["dust", "rotate"]), project.exclude("11.jpg")
    project.tag("test", "10.jpg"), project.split(keep=True), project.kfold(2), project.release("v1")
    project.train(steps=90, fold=project.dataset().samples[1].fold, name="outlines")
    project.dismiss([project.suspects().suspects[0].id]), project.prelabel()
    project.tune(model="yolov3", final=True, steps=1, trials=1), project.annotate(out=root / "lent")
    expected = {
        "stats": {key: getattr(project.stats(), key) for key in ("images", "objects", "ignored", "classes", "drafts")}
    }
    expected |= {"ap": project.evaluate().mask.ap, "states": len(project.history())}
    with tempfile.TemporaryDirectory() as out:
        checksums = project.export("yolo", out, release="v1").folder / "SHA256SUMS"
        expected["releases"] = {"v1": checksums.read_text(encoding="utf-8")}
    write_text(root / "expected.json", json.dumps(expected))

    database = connect(SILENT)
    record = database.datasets.find_one({"name": project.dataset_name})
    owner = database.mdata_owners.find_one({"_id": record["_id"]}) | {"host": ""}
    samples = list(database[record["sample_collection_name"]].find())
    store = {"dataset": record, "owner": owner, "samples": samples, "chunks": list(database.mdata_chunks.find())}
    (root / "store.bson").write_bytes(bson.encode(store))
    for file in root.rglob("*.safetensors"):  # too large to keep, so the test fills their shapes with zeros
        with safe_open(file, "pt") as weights:
            shapes = {name: weights.get_slice(name).get_shape() for name in weights.offset_keys()}
            write_text(file.with_suffix(".shapes"), json.dumps({"shapes": shapes, "metadata": weights.metadata()}))


if __name__ == "__main__":
    (root := Path(tempfile.gettempdir(), "stored-project")).mkdir()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as database:
        os.environ["FIFTYONE_DATABASE_DIR"] = database
        make(root)
    with zipfile.ZipFile(archive := io.BytesIO(), "w", zipfile.ZIP_LZMA) as packed:
        for file in sorted(root.rglob("*")):
            is_made_again = file.suffix in (".onnx", ".lock", ".sqlite") or file.name == "report.html"
            if file.is_file() and file.suffix != ".safetensors" and not is_made_again:
                packed.write(file, file.relative_to(root))
    Path(__file__).with_name(f"{sys.argv[1]}.zip").write_bytes(archive.getvalue())
    shutil.rmtree(root)
