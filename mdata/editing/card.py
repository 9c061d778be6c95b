"""The dataset card: a page that tells a reader what a release holds and how it was made."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path

from mdata.converters.source_keys import MODEL_LABELLED_FLAG, labelme_flags
from mdata.core.counts import Part, describe
from mdata.core.dataset import Dataset
from mdata.core.objects import MODEL_LABELLED, NO_OBJECTS
from mdata.core.sample import Sample
from mdata.curate.sides import Sides
from mdata.history.releases import Release
from mdata.pages.language import listing, tr
from mdata.pages.page import write_page
from mdata.pages.table import Cell, Table

_SIZES_SHOWN = 3
_UNNAMED_MODEL = "mdata"  # the files of `predict` and `measure` name none


def write_card(file: Path, release: Release, dataset: Dataset, sides: Sides, project: str, lang: str) -> None:
    samples = [sample for id_ in sides.of if (sample := dataset.by_id[id_]).is_labelled]
    originals = [sample for sample in samples if sample.is_original]
    whole = describe(dataset, dataset.table.among("id", (sample.id for sample in samples)))
    parts = sides.parts(dataset)
    write_page(
        file,
        "card",
        tr("{project}, release {name}", project=project, name=release.name),
        lang,
        whole=whole,
        has_leaks=release.has_leaks,
        has_split=bool(parts.keys() - {"train"}),
        splits=_splits_table(parts, whole, originals, sides),
        classes=_classes_table(parts, whole),
        split_method=list(_split_method(dataset, parts, moved=_moved(dataset, originals))),
        families=Counter(sample.family for sample in originals),
        left_out=_left_out_table(sides.left_out(dataset.samples, dataset)),
        augmentation=_augmentation_table(samples),
        model_labelled=_model_labelled(originals),
        original_objects=sum(len(sample.objects or ()) for sample in originals),
        changes=_changes_table(dataset, originals),
        facts={
            tr("released"): release.time[:19].replace("T", " "),
            tr("imported from"): ", ".join(source.name for source in dataset.sources),
            tr("image sizes"): _image_sizes(originals),
            tr("data digest"): release.data,
            tr("versions"): f"mdata {version('mdata')}",
        },
    )


def _splits_table(parts: dict[str, Part], whole: Part, originals: Sequence[Sample], sides: Sides) -> Table:
    def row(name: str, part: Part, members: Sequence[Sample]) -> list[Cell]:
        families = len({sample.family for sample in members})
        return [name, part.images, part.originals, part.images - part.originals, families, part.empty, part.objects]

    rows = [
        row(name, part, [sample for sample in originals if sides.of[sample.id] == name]) for name, part in parts.items()
    ]
    header = [
        tr("split"),
        tr("images"),
        tr("originals"),
        tr("copies"),
        tr("families"),
        tr("empty images"),
        tr("objects"),
    ]
    return Table(list(header), [*rows, row(tr("all"), whole, originals)])


def _classes_table(parts: dict[str, Part], whole: Part) -> Table:
    rows: list[list[Cell]] = [
        [
            name,
            yolo_id,
            *(part.classes[name] for part in parts.values()),
            stats.objects,
            round(stats.size_px[1]) if stats.size_px else None,
        ]
        for yolo_id, (name, stats) in enumerate(whole.per_class.items())
    ]
    return Table([tr("class"), tr("YOLO id"), *parts, tr("all"), tr("median size, px")], rows)


def _split_method(dataset: Dataset, parts: dict[str, Part], moved: int) -> Iterator[str]:
    splitting = dataset.splitting
    if splitting and not splitting.is_adopted:
        yield tr(
            "mdata made the split from whole families, balanced by class. "
            "It aimed at {val:.0%} val and {test:.0%} test, with seed {seed}.",
            val=splitting.val,
            test=splitting.test,
            seed=splitting.seed,
        )
    elif parts.keys() - {"train"} and moved:
        yield tr("This is not the imported split. Images that were put in another one since: {count:,}.", count=moved)
    elif parts.keys() - {"train"}:
        yield tr("The split is the one that was imported.")
    else:
        yield tr("The images are not split into train, val and test.")
    if splitting and splitting.group_by:
        yield tr("Images with the same {key} also stay together.", key=splitting.group_by)
    if dataset.locked_ids:
        yield tr("The test set is locked: later training in this project uses neither it nor its family.")
    if dataset.folding:
        yield tr("The project also has {k} folds for cross-validation.", k=dataset.folding.k)


def _moved(dataset: Dataset, originals: Sequence[Sample]) -> int:
    imported = {line.sample_id: line.splits for line in dataset.ledger.values()}
    return sum(imported.get(sample.id, ()) != sample.splits for sample in originals)


def _left_out_table(counts: Counter[str]) -> Table:
    reasons = {
        "excluded": tr("excluded, with their copies"),
        "unlabelled": tr("unlabelled"),
        "held out": tr("too close to a held-out image"),
        "copy": tr("copies of images that are not in train"),
        "pasted": tr("pasted copies whose two photos do not train together"),
    }
    return Table(
        [tr("reason"), tr("images")], [[text, counts[reason]] for reason, text in reasons.items() if counts[reason]]
    )


def _augmentation_table(samples: Sequence[Sample]) -> Table:
    severities = defaultdict(list)
    for sample in samples:
        for effect, severity in sample.lineage.parameters["severities"].items() if sample.lineage else ():
            severities[effect].append(severity)
    rows: list[list[Cell]] = [
        [effect, len(values), f"{min(values):.2f} – {max(values):.2f}"] for effect, values in severities.items()
    ]
    pipelines = (sample.lineage.parameters.get("pipeline") for sample in samples if sample.lineage)
    steps = Counter(step for pipeline in pipelines if pipeline for step in dict.fromkeys(pipeline["steps"]))
    steps.update("paste" for sample in samples if sample.is_pasted)
    rows += [[step, count, None] for step, count in steps.items()]
    return Table([tr("effect"), tr("copies"), tr("severity, 0 to 1")], rows)


def _model_labelled(originals: Sequence[Sample]) -> Counter[str]:
    """Objects, by the model that drew them. A file that a model wrote does not say which of them were corrected."""
    models = Counter[str]()
    for sample in originals:
        of_file = _UNNAMED_MODEL if labelme_flags(sample.fields).get(MODEL_LABELLED_FLAG) else None
        drawn_by = (values.get(MODEL_LABELLED, of_file) for values in (sample.objects or NO_OBJECTS).attributes)
        models.update(str(model) for model in drawn_by if model)
    return models


def _changes_table(dataset: Dataset, originals: Sequence[Sample]) -> Table:
    """Against the files that were imported."""
    repairs = Counter[str]()
    for counts in dataset.repairs.values():
        for kind, count in counts.items():
            repairs[_repair_in_words(kind)] += count
    rows: list[list[Cell]] = [[kind, count] for kind, count in repairs.most_common()]
    imported = {line.sample_id: line.stored_digest for line in dataset.ledger.values()}
    present = dict(zip(dataset.table.ids(), dataset.table.texts("labels_digest"), strict=True))
    if edited := sum(imported.get(sample.id) != present[sample.id] for sample in originals):
        rows.append([tr("images whose labels were made or changed in the project"), edited])
    for old, new in dataset.class_changes.items():
        change = tr("class {old} became {new}", old=old, new=new) if new else tr("class {old} was dropped", old=old)
        rows.append([change, None])
    return Table([tr("change"), tr("count")], rows)


def _repair_in_words(kind: str) -> str:
    by_ending = {
        "clipped to the image": tr("shapes clipped to the image"),
        "it has no area": tr("shapes dropped, as they had no area"),
        "an exact duplicate": tr("shapes dropped as exact duplicates"),
        "it lies outside the image": tr("shapes dropped, as they lay outside the image"),
        "the box was drawn backwards": tr("boxes that were drawn backwards"),
        "parts that overlap were joined": tr("objects whose overlapping parts were joined"),
        "ignored EXIF": tr("label files rotated upright with their photo"),
        "counts as unlabelled": tr("images with no shape left, which count as unlabelled"),
    }
    return next((text for ending, text in by_ending.items() if kind.endswith(ending)), kind)


def _image_sizes(originals: Sequence[Sample]) -> str:
    sizes = Counter(f"{sample.width}×{sample.height}" for sample in originals)
    shown = [f"{size} ({count:,})" for size, count in sizes.most_common(_SIZES_SHOWN)]
    others = [tr("{count:,} other sizes", count=len(sizes) - _SIZES_SHOWN)] if len(sizes) > _SIZES_SHOWN else []
    return listing([*shown, *others])
