"""One job in one process: mdata's API here, or one of peer_jobs.py. A job prepares, and returns the part to be timed."""

import json
import os
import sys
import time
from pathlib import Path

import peer_jobs


def mdata_start(_):
    from mdata.core.progress import SILENT
    from mdata.store.connection import connect

    connect(SILENT).client.server_info()
    return lambda: None


def _project(root):
    import mdata.converters.formats

    mdata_start(root)
    return mdata.Project(root)


def mdata_import(root, format_name, source):
    project = _project(root)
    return lambda: project.import_(format_name, source).objects


def mdata_embed(root):
    import mdata.models.embedder  # noqa: F401
    from mdata.core.progress import SILENT
    from mdata.curate.embeddings import open_embeddings
    from mdata.history.repository import Repository

    samples = _project(root).dataset().samples

    def work():
        with open_embeddings(Repository(Path(root), SILENT)) as embeddings:
            embeddings.embed(samples)
            return len(embeddings.images(samples))

    return work


def mdata_export(root, out):
    project = _project(root)
    return lambda: project.export("yolo", out, link=True).images


def _originals(source):
    from dataclasses import replace

    from mdata.converters.formats import read
    from mdata.converters.reading import ReadOptions

    entries = read("yolo", Path(source), ReadOptions(Path(source))).entries
    return [replace(entry.sample, id=str(number), number=number) for number, entry in enumerate(entries, 1)]


def mdata_families(source, cache):
    from mdata.core.progress import SILENT
    from mdata.curate.families import find_families
    from mdata.curate.likeness import open_likeness

    samples = _originals(source)

    def work():
        with open_likeness(samples, Path(cache), SILENT) as likeness:
            return dict(zip((sample.file_name for sample in samples), find_families(likeness).names, strict=True))

    return work


def mdata_ap(root, results):
    from mdata.converters.predictions import read_predictions
    from mdata.scoring.matching import match
    from mdata.scoring.overlaps import Overlaps
    from mdata.scoring.precision import ap_table, means

    dataset = _project(root).dataset()
    found = read_predictions(Path(results), dataset)
    inputs = dataset.samples, [found[sample.id] for sample in dataset.samples], list(dataset.classes)
    return lambda: means(ap_table(match(Overlaps.of(*inputs, "box"))))[0, 0]


def mdata_edits(root, count):
    """Moves one label of a random image through FiftyOne, and records that as a state, `count` times."""
    import random

    from mdata.app.sdk import import_fiftyone

    project, rng = _project(root), random.Random(0)
    dataset = import_fiftyone().load_dataset(project.dataset_name)
    ids = dataset.values("id")

    def work():
        for _ in range(int(count)):
            sample = dataset[rng.choice(ids)]
            label = sample.ground_truth.polylines[0]
            label.points = [[(x + 0.001, y) for x, y in ring] for ring in label.points]
            sample.save()
            project.record()

    return work


def mdata_method(project, call):
    """In a process that has used mdata before: the store is running, though the method's own imports are not done."""
    import mdata

    mdata_start(project)
    Path(project).mkdir(exist_ok=True), os.chdir(project)
    method, positional, keywords = json.loads(call)

    def work():
        result = getattr(mdata.Project(), method)(*positional, **keywords)
        if method == "app":
            with result:
                return time.perf_counter() - started
        return None

    started = time.perf_counter()
    return work


def mdata_add_run(root):
    """It finds every label, and in each tenth image of a large project a rock more, which becomes a suspect."""
    import mdata

    project = mdata.Project(root)
    dataset, results = project.dataset(), []
    for sample in dataset.samples:
        rings = [(shape.label, shape.outline[0].ravel().tolist()) for shape in sample.objects]
        if sample.number % 10 == 0 or sample.number < 10:
            rings.append(("rock", [1, 1, 7, 1, 7, 7, 1, 7]))
        image = {"image_id": sample.number, "file_name": sample.name, "score": 0.9}
        results += [image | {"category_id": dataset.classes[label], "segmentation": [ring]} for label, ring in rings]
    Path(root, "results.json").write_text(json.dumps(results), encoding="utf-8")
    project.evaluate(predictions=Path(root, "results.json"), name="run")
    return lambda: None


def _wait_until_idle():
    """Until the work behind the open App has ended."""
    used_s = -1
    while time.process_time() - used_s > 0.02:
        used_s = time.process_time()
        time.sleep(3)


def mdata_accept_click(root):
    """The median time from the button's request to its answer."""
    from statistics import median
    from urllib.request import urlopen

    import mdata

    project = mdata.Project(root)
    operation = {"operator_uri": "@mdata/review/accept", "dataset_name": project.dataset_name}

    def click_s(address, suspect):
        body, started = json.dumps(operation | {"params": {"ids": [suspect.id]}}), time.perf_counter()
        with urlopen(f"{address}/operators/execute", body.encode()) as response:
            assert json.load(response)["result"]["done"]
        return time.perf_counter() - started

    def work():
        with project.app() as address:
            _wait_until_idle()
            return median(click_s(address, suspect) for suspect in project.suspects().suspects[:7])

    return work


if __name__ == "__main__":
    timed = (vars(peer_jobs) | globals())[sys.argv[1]](*sys.argv[2:])
    started = time.perf_counter()
    result = timed()
    print("\n" + json.dumps({"work_s": time.perf_counter() - started, "result": result}), flush=True)
