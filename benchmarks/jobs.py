"""One job in one process: mdata's API here, or one of peer_jobs.py. A job prepares, and returns the part to be timed."""

import json
import os
import sys
import time
from pathlib import Path

import peer_jobs
import peer_masks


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


if __name__ == "__main__":
    timed = (vars(peer_jobs) | vars(peer_masks) | globals())[sys.argv[1]](*sys.argv[2:])
    started = time.perf_counter()
    result = timed()
    print("\n" + json.dumps({"work_s": time.perf_counter() - started, "result": result}), flush=True)
