"""Stored copies: planned from seeds, so that each can be made again and never needs to be made twice."""

import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mdata.augment.blending import pasted
from mdata.augment.effects import EFFECTS, apply_effects, random_stream
from mdata.augment.geometry import Placement
from mdata.augment.pasting import Paste
from mdata.augment.recipe import Range, Recipe
from mdata.augment.visibility import hidden
from mdata.augment.warp import Size, Warp
from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError
from mdata.core.files import check_format
from mdata.core.ids import stable_id
from mdata.core.images import ImageError, Pixels, encode_image, load_image, save_image
from mdata.core.objects import NO_OBJECTS
from mdata.core.parallel import map_threads
from mdata.core.progress import Reporter
from mdata.core.sample import Lineage, Sample, checked_pixels, is_intact

Planner = Callable[[Sample, int], Sample]  # from an original and a number to its planned copy of that number

TAG = "augmented"
_FORMAT, _PIPELINE_FORMAT, _PASTE_FORMAT = 1, 2, 3  # of a copy's parameters
_SPARE_BYTES = 200 << 20  # for the database and the snapshots


def plan_copy(source: Sample, recipe: Recipe, seed: int, index: int, folder: Path) -> Sample:
    """A copy with all its random choices made, but neither pixels nor labels yet."""
    id_ = stable_id(source.id, source.width, source.height, sorted(recipe.items()), seed, index)
    copy_seed = int(id_[:13], 16)
    severities = {name: _draw_severity(name, ends, copy_seed) for name, ends in recipe.items()}
    targets = (source.objects or NO_OBJECTS).targets
    bare_boxes = targets.boxes_xyxy[np.array([not outline for outline in targets.outlines], dtype=bool)]
    rng = random_stream(copy_seed, "geometry")
    placement = Placement.draw(source.width, source.height, severities, bare_boxes, rng)
    parameters = {
        "format": _FORMAT,
        "seed": copy_seed,
        "severities": severities,
        "geometry": {"turn_deg": placement.turn_deg, "mirror": placement.mirror, "flip": placement.flip},
        "plan": {"recipe": {name: list(ends) for name, ends in recipe.items()}, "seed": seed, "index": index},
    }
    return _planned(source, id_, placement.size, parameters, folder)


def plan_pipeline_copy(source: Sample, pipeline: str, seed: int, index: int, folder: Path) -> Sample:
    """The same for a pipeline, as `read_pipeline` gives it. The copy keeps all of it, and never needs its file."""
    from mdata.augment.pipeline import plan_pipeline  # albumentations takes seconds to import

    id_ = stable_id(source.id, source.width, source.height, pipeline, seed, index)
    copy_seed = int(id_[:13], 16)
    plan = plan_pipeline(pipeline, source, copy_seed)
    parameters = {
        "format": _PIPELINE_FORMAT,
        "seed": copy_seed,
        "severities": {},
        "geometry": {"turn_deg": 0.0, "mirror": False, "flip": False},
        "plan": {"seed": seed, "index": index},
        "pipeline": plan,
    }
    return _planned(source, id_, Warp.from_json(plan["warp"]).size, parameters, folder)


def is_untouched(copy: Sample) -> bool:
    """Whether the pipeline of such a copy chose no step that does anything."""
    return set(_parameters(copy)["pipeline"]["steps"]) <= {"NoOp"}


def plan_pasted_copy(source: Sample, donor: Sample, paste: Paste, order: str, plan: Planner) -> Sample:
    """The object is pasted first, and `plan` then treats the result as it would a photo."""
    scene_id = stable_id(source.id, donor.content, paste.to_json(), order)
    copy = plan(replace(paste.labelled(source, donor), id=scene_id), 0)
    parameters = {**_parameters(copy), "format": _PASTE_FORMAT, "paste": paste.to_json() | {"order": order}}
    return replace(copy, lineage=Lineage(source.id, parameters))


def _planned(source: Sample, id_: str, size: Size, parameters: Mapping[str, Any], folder: Path) -> Sample:
    name = f"{source.name.rpartition('.')[0]}_aug{id_[:8]}.jpg"
    path = folder / f"{id_[:2]}/{id_}-{source.content[:8]}.jpg"
    return Sample(path, name, *size, tags=(TAG,), id=id_, lineage=Lineage(source.id, parameters))


def _draw_severity(effect: str, ends: Range, seed: int) -> float:
    low, high = ends
    severity = float(low) if low == high else random_stream(seed, f"{effect} severity").uniform(low, high)
    return round(severity, 4)


def plan_again(copy: Sample, source: Sample, folder: Path) -> Sample | None:
    """What `augment` would have planned in the place of `copy`, had it been given `source`."""
    parameters = _parameters(copy)
    if pipeline := parameters.get("pipeline"):
        try:
            planned = plan_pipeline_copy(source, pipeline["text"], folder=folder, **parameters["plan"])
        except MdataError:  # such as a crop that is larger than the new picture
            return None
        return replace(planned, tags=copy.tags)
    same_severities = {name: (severity, severity) for name, severity in parameters["severities"].items()}
    plan = parameters.get("plan") or {"recipe": same_severities, "seed": parameters["seed"], "index": 0}
    recipe = {name: (low, high) for name, (low, high) in plan["recipe"].items()}
    return replace(plan_copy(source, recipe, plan["seed"], plan["index"], folder), tags=copy.tags)


def render(copy: Sample, source: Sample, pixels: Pixels) -> tuple[Sample, Pixels]:
    """The copy with its labels, and its pixels, from the source's pixels."""
    parameters = _parameters(copy)
    if pipeline := parameters.get("pipeline"):
        from mdata.augment.pipeline import run_pipeline

        clean, degraded = run_pipeline(pipeline, source, parameters["seed"], pixels)
    else:
        clean = _placement(copy, source).pixels(pixels)
        degraded = apply_effects(clean, parameters["severities"], parameters["seed"])
    return _labelled(copy, source, clean, degraded), degraded


def render_from(copy: Sample, source: Sample, donor: Sample | None = None) -> tuple[Sample, Pixels]:
    """The same from the files of its originals."""
    return render(copy, _scene(copy, source, donor), _scene_pixels(copy, source, donor))


def _scene(copy: Sample, source: Sample, donor: Sample | None) -> Sample:
    """What the copy's effects start from: its source, with any pasted object."""
    return Paste.from_json(_parameters(copy)["paste"]).labelled(source, donor) if donor else source


def _scene_pixels(copy: Sample, source: Sample, donor: Sample | None) -> Pixels:
    pixels = checked_pixels(source)
    return pasted(pixels, Paste.from_json(_parameters(copy)["paste"]), donor) if donor else pixels


def make_copies(
    copies: Sequence[Sample], dataset: Dataset, reporter: Reporter, workers: int | None = None
) -> Iterator[Sample]:
    """Write the planned copies' images and give them their labels. Images left by an interrupted run are used."""

    def make(copy: Sample) -> Sample:
        sources = dataset.sources_of(copy)
        if copy.path.exists():
            return relabel(copy, *sources)
        made, pixels = render_from(copy, *sources)
        save_image(copy.path, pixels)
        return made

    return reporter.track(map_threads(make, copies, workers), "Making copies", len(copies))


def remake(copies: Sequence[Sample], dataset: Dataset, reporter: Reporter) -> None:
    """Make the images of stored copies again, as far as their sources are there and unchanged."""
    possible = [copy for copy in copies if all(map(is_intact, dataset.sources_of(copy)))]
    if possible:
        reporter.say(f"Making {len(possible)} copies again from their seeds.")
        for _ in make_copies(possible, dataset, reporter):
            pass


def relabel(copy: Sample, source: Sample, donor: Sample | None = None) -> Sample:
    """The copy with labels that follow its originals' present ones."""
    scene = _scene(copy, source, donor)
    if scene.objects and "pipeline" in _parameters(copy):
        with suppress(MdataError):
            return render_from(copy, source, donor)[0]
    if scene.objects and not EFFECTS.keys().isdisjoint(_parameters(copy)["severities"]):
        with suppress(ImageError):  # labels must follow even while images are away; nothing is then judged hidden
            if not copy.path.exists():
                return render_from(copy, source, donor)[0]
            clean = _placement(copy, source).pixels(_scene_pixels(copy, source, donor))
            return _labelled(copy, scene, clean, load_image(copy.path))
    return _labelled(copy, scene, None, None)


def check_disk(copies: Sequence[Sample], dataset: Dataset, folder: Path, reporter: Reporter) -> None:
    """Say how much room the copies need, judged from a few of them, and refuse if it is not there."""
    missing = [copy for copy in copies if not copy.path.exists()]
    if not missing:
        return

    def size(copy: Sample) -> int:
        return len(encode_image(render_from(copy, *dataset.sources_of(copy))[1], ".jpg"))

    tried = missing[:: max(25, len(missing) // 8)]
    bytes_per_pixel = sum(map_threads(size, tried)) / sum(copy.width * copy.height for copy in tried)
    needed = 1.2 * bytes_per_pixel * sum(copy.width * copy.height for copy in missing)
    free = shutil.disk_usage(folder).free
    need = f"{len(missing):,} copies need about {max(1, needed / 1e6):,.0f} MB"
    if needed + _SPARE_BYTES > free:
        raise MdataError(
            f"{need}, and the database {_SPARE_BYTES / 1e6:,.0f} MB to spare, but {folder} has "
            f"{free / 1e6:,.0f} MB free. Free some space or ask for fewer --copies."
        )
    reporter.say(f"{need} ({free / 1e9:,.1f} GB free).")


def _parameters(copy: Sample) -> Mapping[str, Any]:
    assert copy.lineage is not None
    check_format(copy.lineage.parameters.get("format"), _PASTE_FORMAT, f"The copy {copy.name}")
    return copy.lineage.parameters


def _placement(copy: Sample, source: Sample) -> Placement:
    return Placement(source.width, source.height, **_parameters(copy)["geometry"])


def _labelled(copy: Sample, source: Sample, clean: Pixels | None, degraded: Pixels | None) -> Sample:
    """`clean` and `degraded` are the copy's pixels before and after the effects, where they are to be compared."""
    pipeline = _parameters(copy).get("pipeline")
    placement = Warp.from_json(pipeline["warp"]) if pipeline else _placement(copy, source)
    objects = source.objects and placement.objects(source.objects)
    if objects and clean is not None and degraded is not None:
        is_comparable = degraded is not clean and degraded.shape == clean.shape
        if is_comparable and (is_hidden := hidden(clean, degraded, objects.boxes_xyxy)).any():
            objects = objects.ignoring(is_hidden)
    lineage = Lineage(source.id, _parameters(copy))
    return replace(copy, objects=objects, marks=placement.marks(source.marks), lineage=lineage)
