"""The `audit` command: it applies the cures that were asked for, and reports what is left."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from mdata.core.dataset import Dataset
from mdata.core.errors import UsageError
from mdata.core.sample import EXCLUDED, Sample
from mdata.curate.audit import audit
from mdata.curate.audit_page import write_audit_page
from mdata.curate.finding import FIXABLE, Finding, option_name
from mdata.curate.joining import join_families
from mdata.curate.label_checks import redundant_labels
from mdata.curate.splits import settle_leaks
from mdata.editing.classes import change_classes
from mdata.history.repository import Repository
from mdata.pages.language import choose_language

_NAMED = 3


@dataclass(frozen=True)
class Fix:
    """What the cure of one finding did. Images are given by name."""

    kind: str
    message: str
    excluded: list[str] = field(default_factory=list)
    with_own_labels: list[str] = field(default_factory=list)  # copies that have a label which the best copy lacks


class Audit(list[Finding]):
    """The findings, after any `fixes`. `report` is the page that shows them."""

    def __init__(self, findings: Iterable[Finding], report: Path, fixes: Sequence[Fix], *, is_changed: bool) -> None:
        super().__init__(findings)
        self.report, self.fixes, self.is_changed = report, list(fixes), is_changed


def audit_project(repository: Repository, fix: Sequence[str], lang: str | None) -> Audit:
    language = choose_language(lang)
    kinds = sorted(set(map(_kind_named, fix)), key=FIXABLE.index)
    before, dataset, fixes = _apply(repository, kinds) if kinds else (None, repository.read(), [])
    findings = audit(dataset, repository)
    report = repository.work / "audit.html"
    write_audit_page(report, repository.root.name, dataset, findings, language)
    return Audit(findings, report, fixes, is_changed=bool(kinds) and dataset is not before)


def _kind_named(written: str) -> str:
    """As the audit prints it, with spaces or hyphens; its first words are enough."""
    name = option_name(written.strip().casefold().replace("_", " "))
    name = "duplicates" if name == "exact-copies" else name
    for kind in FIXABLE:
        if f"{option_name(kind)}-".startswith(f"{name}-"):
            return kind
    raise UsageError(f"--fix cannot fix {written!r}. Choose from: {', '.join(map(option_name, FIXABLE))}.")


def _apply(repository: Repository, kinds: Sequence[str]) -> tuple[Dataset, Dataset, list[Fix]]:
    """The dataset before and after."""
    fixes = []
    with repository.change("audit " + " ".join(f"--fix {option_name(kind)}" for kind in kinds)) as change:
        before = change.dataset
        for kind in kinds:
            finding = next((finding for finding in audit(change.dataset, repository) if finding.kind == kind), None)
            if finding is None:
                fixes.append(Fix(kind, "There was nothing to fix."))
                continue
            dataset = join_families(change.dataset, repository) if kind == "leaks" else change.dataset
            change.dataset, applied = _CURES[kind](dataset, finding)
            fixes.append(applied)
    return before, change.dataset, fixes


def _exclude_images(dataset: Dataset, finding: Finding) -> tuple[Dataset, Fix]:
    samples = [dataset.by_id[id_] for id_ in finding.sample_ids]
    return _excluding(dataset, samples), Fix(finding.kind, f"Images excluded: {len(samples):,}.", _names(samples))


def _exclude_agreeing_copies(dataset: Dataset, finding: Finding) -> tuple[Dataset, Fix]:
    worse = _worse_copies(dataset, finding)
    excluded = [sample for sample in worse if sample.id not in finding.object_ids]
    kept = _names(sample for sample in worse if sample.id in finding.object_ids)
    message = f"Copies excluded: {len(excluded):,}."
    if kept:
        message += f" Copies that stay, since they have a label that the best copy lacks: {_counted(kept)}."
    return _excluding(dataset, excluded), Fix(finding.kind, message, _names(excluded), kept)


def _exclude_disagreeing_copies(dataset: Dataset, finding: Finding) -> tuple[Dataset, Fix]:
    worse = _worse_copies(dataset, finding)
    with_own_labels = _names(sample for sample in worse if sample.id in finding.object_ids)
    message = f"Copies excluded: {len(worse):,}."
    if with_own_labels:
        message += f" Those with a label that the best copy lacks, which no longer trains: {_counted(with_own_labels)}."
    return _excluding(dataset, worse), Fix(finding.kind, message, _names(worse), with_own_labels)


def _merge_similar_classes(dataset: Dataset, finding: Finding) -> tuple[Dataset, Fix]:
    changes = {name: commonest for commonest, *others in finding.class_groups for name in others}
    merges = ", ".join(f"{old!r} into {new!r}" for old, new in changes.items())
    return change_classes(dataset, changes), Fix(finding.kind, f"Merged {merges}.")


def _drop_doubled_labels(dataset: Dataset, finding: Finding) -> tuple[Dataset, Fix]:
    changed, dropped = [], 0
    for sample in map(dataset.by_id.__getitem__, finding.sample_ids):
        if sample.objects and (is_redundant := redundant_labels(sample.objects)).any():
            changed.append(replace(sample, objects=sample.objects[~is_redundant]))
            dropped += int(is_redundant.sum())
    return dataset.updated(changed), Fix(finding.kind, f"Labels dropped: {dropped:,}.")


def _settle_leaks(dataset: Dataset, finding: Finding) -> tuple[Dataset, Fix]:
    settled = settle_leaks(dataset)
    pairs = [(sample, settled.by_id[sample.id]) for sample in dataset.labelled_originals]
    excluded = _names(new for _, new in pairs if new.is_excluded)
    moved = sum(old.splits != new.splits and not new.is_excluded for old, new in pairs)
    message = f"Images that moved to the split of their family: {moved:,}."
    if excluded:
        message += f" Images excluded, as they are too close to a held-out image: {len(excluded):,}."
    return settled, Fix(finding.kind, message, excluded)


def _worse_copies(dataset: Dataset, finding: Finding) -> list[Sample]:
    return [dataset.by_id[id_] for _, *others in finding.groups for id_ in others]


def _excluding(dataset: Dataset, samples: Iterable[Sample]) -> Dataset:
    return dataset.updated(sample.tagged(EXCLUDED) for sample in samples)


def _names(samples: Iterable[Sample]) -> list[str]:
    return [sample.name for sample in samples]


def _counted(names: Sequence[str]) -> str:
    return f"{len(names):,} ({', '.join(names[:_NAMED])}{' and more' if names[_NAMED:] else ''})"


_CURES: dict[str, Callable[[Dataset, Finding], tuple[Dataset, Fix]]] = {
    "unreadable images": _exclude_images,
    "blank images": _exclude_images,
    "blurred images": _exclude_images,
    "similar class names": _merge_similar_classes,
    "doubled labels": _drop_doubled_labels,
    "duplicates": _exclude_agreeing_copies,
    "re-encoded copies": _exclude_agreeing_copies,
    "duplicates that disagree": _exclude_disagreeing_copies,
    "leaks": _settle_leaks,
}
