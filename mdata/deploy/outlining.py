"""Outlines for new photos of rocks: from the project's model, from their labelme files, or from SAM."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from mdata.converters.folder import Folder
from mdata.converters.formats import FORMATS
from mdata.converters.reading import Problem, Reading, ReadOptions
from mdata.converters.source_keys import MODEL_LABELLED_FLAG, keep, labelme_flags
from mdata.converters.writing import Export, save
from mdata.core.errors import MdataError, UsageError
from mdata.core.images import ImageError, load_image, read_header
from mdata.core.objects import NO_OBJECTS, Objects, Shape
from mdata.core.progress import Reporter
from mdata.core.sample import Sample
from mdata.deploy.pictures import Pictures, pictures_to_measure
from mdata.deploy.sources import Sources
from mdata.history.repository import Repository
from mdata.measure.sorting import sort_outlines
from mdata.pages.language import listing, tr

_BY_SAM = "outlined by SAM"  # a flag of the labelme file, which stays through corrections and an import


def is_by_sam(photo: Sample) -> bool:
    """Whether every rock that can be resolved was meant to be outlined, so that the rest is fines."""
    return bool(labelme_flags(photo.fields).get(_BY_SAM))


def photos_to_size(
    repository: Repository,
    source: str | Path,
    run: str | Path | None,
    side: int | None,
    sam: bool,
    classes: Sequence[str],
    folder: Path,
) -> Pictures:
    """`classes` are what SAM's rocks and balls are called. What it outlines is saved within `folder`."""
    from mdata.deploy.choosing import trained_runs

    path, reporter = Path(source).expanduser().resolve(), repository.reporter
    reading = Reading([])
    if path.is_dir() and not sam and not run:
        reading = FORMATS["labelme"].read(Folder(path), ReadOptions(folder, reporter=reporter))
    read = [entry.sample for entry in reading.entries if not _is_result(entry.sample.path, path)]
    photos = [photo for photo in read if photo.is_labelled]
    if run or (not sam and trained_runs(repository.root) and not any(map(is_by_sam, photos))):
        _photo_names(path, reporter)
        return pictures_to_measure(repository, source, run, side, videos=False)
    problems = [problem for problem in reading.problems if problem.rejected]
    bare = {photo.path: photo.name for photo in read if not photo.is_labelled}
    if not read and not problems:
        bare = _photo_names(path, reporter)
    origins = [tr("the labelme files beside the photos")] if photos else []
    names = [label for photo in photos for label in (photo.objects or NO_OBJECTS).labels]
    if bare:
        photos += _outlined_by_sam(bare, classes, problems, reporter)
        origins.append(tr("model-labelled, by {run}", run="SAM 2.1"))
        names += classes
    if not photos:
        raise MdataError(f"No photo in {source} can be read. {problems[0].file}: {problems[0].message}")
    if bare:
        _save_for_labelme(photos, classes, folder / "labelme", reporter)
    saved = folder / "labelme" if bare else None
    return Pictures(
        photos, list(dict.fromkeys(names)), listing(origins), None, problems, saved, is_predicted=bool(bare)
    )


def _photo_names(path: Path, reporter: Reporter) -> dict[Path, str]:
    sources = Sources(path, reporter)
    names = {file: sources.name_of(file) for file in sources.images if not _is_result(file, path)}
    if not names:
        raise UsageError(f"{path} has no photos. A video cannot be used: each rock would count once for every frame.")
    return names


def _is_result(file: Path, top: Path) -> bool:
    """Whether it lies in the results of an earlier measurement below `top`, and so would count twice."""
    return any(top in folder.parents and (folder / "rocks.csv").exists() for folder in file.parents)


def _outlined_by_sam(
    names: Mapping[Path, str], classes: Sequence[str], problems: list[Problem], reporter: Reporter
) -> Iterator[Sample]:
    """What cannot be read is added to `problems`."""
    from mdata.models.sam import SIDE_PX, Sam

    sam = Sam(reporter)
    rock, marker = classes
    fields = keep("labelme", {"flags": {MODEL_LABELLED_FLAG: True, _BY_SAM: True}})
    reporter.say(f"Photos for SAM to outline: {len(names):,}. Each takes some seconds.")
    for file in reporter.track(names, "Outlining"):
        try:
            width, height = read_header(file)[:2]
            pixels = load_image(file, 2 * SIDE_PX)
        except ImageError as error:
            problems.append(Problem(file, None, error.cause, rejected=True))
            continue
        outlines = [outline for outline, _ in sam.rocks(pixels, width, height)]
        rocks, balls = sort_outlines(pixels, outlines, width, height)
        shapes = [Shape(marker, outline=ball) for ball in balls] + [Shape(rock, outline=outline) for outline in rocks]
        yield Sample(file, names[file], width, height, Objects.of(shapes), fields=fields)


def _save_for_labelme(photos: Sequence[Sample], classes: Sequence[str], folder: Path, reporter: Reporter) -> None:
    """Copies of the photos with their label files, in folders as they were, since a folder is a blast."""
    placed = [
        (replace(photo, number=number), photo.name.rpartition("/")[0] or None) for number, photo in enumerate(photos, 1)
    ]
    write = FORMATS["labelme"].write
    assert write is not None
    save(folder, write(Export(placed, {name: number for number, name in enumerate(classes, 1)})), reporter=reporter)
