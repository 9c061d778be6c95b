"""Each command's result in words."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from mdata.cli.terminal import table
from mdata.core.folding import LEAKS_STAMP
from mdata.core.words import first_few, many

if TYPE_CHECKING:
    from mdata.converters.reading import Problem
    from mdata.core.counts import Counts, Part
    from mdata.curate.folding import Folded
    from mdata.curate.splitting import SplitSummary
    from mdata.doctor import Check
    from mdata.editing.batches import Batch
    from mdata.editing.copies import Augmented
    from mdata.editing.exporting import Exported
    from mdata.editing.fixing import Audit
    from mdata.editing.importing import Imported
    from mdata.editing.relinking import Relinked
    from mdata.editing.statistics import Stats
    from mdata.editing.tagging import Tagged
    from mdata.history.log import State
    from mdata.history.restoring import Restored

LISTED = 20
_CLASS_COLUMNS = 8


def totals(counts: Counts) -> Iterator[str]:
    kinds = {
        "augmented": counts.images - counts.originals,
        "unlabelled": counts.unlabelled,
        "empty": counts.empty,
        "excluded": counts.excluded,
    }
    of_them = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items() if count)
    images = many(counts.images, "image") + (f" ({of_them})" if of_them else "")
    ignored = f" ({many(counts.ignored, 'ignore region')})" if counts.ignored else ""
    yield f"The project has {images} and {many(counts.objects, 'object')}{ignored}."
    if counts.drafted:
        yield f"Drafts waiting for review: {counts.drafts:,}. Images to check: {counts.drafted:,}."


def batch_progress(batches: Sequence[Batch]) -> Iterator[str]:
    """Those that are not done, or else the last."""
    yield from (f"{batch}." for batch in [batch for batch in batches if not batch.is_done] or batches[-1:])


def after_batches(batches: Sequence[Batch]) -> str:
    if waiting := [batch.tag for batch in batches if not batch.is_done]:
        return f"mdata annotate {waiting[0]}"
    return f"mdata train --final, and then mdata select {batches[-1].images}"


def classes(counts: Counts) -> Iterator[str]:
    yield from totals(counts)
    if counts.classes:
        yield "Classes: " + ", ".join(f"{name} {count:,}" for name, count in counts.classes.items())


def imported(result: Imported) -> Iterator[str]:
    yield f"Added {many(result.added, 'image')}, updated {result.updated:,}, left {result.unchanged:,} as they were."
    yield from classes(result)
    repairs = defaultdict(list)
    for problem in result.problems:
        if not problem.rejected:
            repairs[problem.kind].append(problem)
    for problems in repairs.values():
        yield f"Repaired {len(problems):,}, such as {_place(problems[0])}: {problems[0].message}"
    yield from result.notes[:LISTED]
    rejected = [problem for problem in result.problems if problem.rejected]
    yield from unread("Not imported", rejected)
    if len(result.problems) > len(repairs) + min(len(rejected), LISTED):
        yield "--json lists every repair and problem."
    then = "mdata select 30, to choose what to label" if result.unlabelled == result.images else "mdata augment --dust"
    yield "Next: fix those files and import again." if rejected else f"Next: mdata audit, or {then}"


def unread(heading: str, problems: Sequence[Problem]) -> Iterator[str]:
    if problems:
        yield f"{heading}: {len(problems):,}"
        yield from (f"  {_place(problem)}: {problem.message}" for problem in problems[:LISTED])


def _place(problem: Problem) -> str:
    near = os.path.relpath(problem.file) if problem.file.is_relative_to(os.path.dirname(os.getcwd())) else problem.file
    return f"{near}, line {problem.line}" if problem.line else str(near)


def tagged(result: Tagged) -> Iterator[str]:
    from mdata.core.sample import EXCLUDED  # numpy, which --help does without

    images = many(result.changed, "image")
    if result.tag == EXCLUDED:
        done = f"Included {images} again" if result.is_removed else f"Excluded {images}"
    else:
        done = f"Took the tag {result.tag} from {images}" if result.is_removed else f"Tagged {images} {result.tag}"
    already = result.chosen - result.changed
    yield f"{done}." + (f" Of those chosen, {already:,} needed no change." if already else "")
    yield from totals(result)
    if result.tag == EXCLUDED and not result.is_removed:
        yield "Excluded images and their copies never train, score or export. `mdata include` brings them back."


def exported(result: Exported) -> Iterator[str]:
    splits = ", ".join(f"{count:,} {name}" for name, count in result.splits.items())
    images = many(result.images, "image") + (f" ({splits})" if splits else "")
    yield f"Wrote {images} and {many(result.objects, 'object')} to {result.folder}."
    yield from result.notes


def stats(result: Stats) -> Iterator[str]:
    yield from totals(result)
    yield from batch_progress(result.batches)
    yield f"FiftyOne dataset: {result.dataset}"
    sizes = [f"{size} ({count:,})" for size, count in result.image_sizes.items()]
    yield f"Image sizes: {', '.join(first_few(sizes, 5)) or 'none'}"
    rows = [(name, c.images, c.objects, *map(round, c.size_px or (0, 0, 0))) for name, c in result.per_class.items()]
    if rows:
        yield from ["", *table(("class", "images", "objects", "smallest px", "median px", "largest px"), rows)]
    for title, parts in (("split", list(result.splits.items())), ("fold", list(enumerate(result.folds)))):
        yield from ["", *parts_table(title, parts)] if parts else ()
    yield from [LEAKS_STAMP] if result.allow_leaks else ()
    if result.runs:
        yield "\nRuns: " + ", ".join(_run(name, result) for name in result.runs)
    if result.releases:
        yield f"\nReleases: {', '.join(result.releases)}"
    yield f"\nNext: {_after_stats(result)}"


def _after_stats(result: Stats) -> str:
    if result.batches and result.unlabelled > result.excluded:
        return after_batches(result.batches)
    if result.unlabelled == result.images:
        return "mdata app, to correct the drafts" if result.drafted else "mdata select 30"
    if list(result.runs.values())[-1:] == ["unfinished"]:
        return f"repeat the `mdata train` command of {next(reversed(result.runs))}, to go on with it"
    if result.runs:
        return "mdata app"
    return "mdata train" if result.folds or result.is_split_locked else "mdata split, or mdata kfold --k 10"


def _run(name: str, result: Stats) -> str:
    remarks = [f"release {result.run_releases[name]}"] if name in result.run_releases else []
    remarks += [result.runs[name]] if result.runs[name] != "finished" else []
    return f"{name} ({'; '.join(remarks)})" if remarks else name


def parts_table(title: str, parts: Sequence[tuple[object, Part]]) -> Iterator[str]:
    names = list(parts[0][1].classes)[:_CLASS_COLUMNS]
    rows = [
        (name, c.images, c.originals, c.objects, round(c.median_size_px or 0), *(c.classes[n] for n in names))
        for name, c in parts
    ]
    return table((title, "images", "originals", "objects", "median px", *names), rows)


def augmented(result: Augmented) -> Iterator[str]:
    yield (
        f"Copies added: {result.added:,}."
        if result.added
        else "These copies are all there already; another --seed gives new ones."
    )
    if result.removed:
        yield f"Pasted copies that were replaced, as their two photos no longer train together: {result.removed:,}."
    yield from result.notes
    if result.hidden:
        yield f"Objects that are now too hidden or cut off to train on, and became ignore regions: {result.hidden:,}."
    yield from totals(result)
    yield "Next: mdata train. If you have no folds or split yet, first run mdata kfold or mdata split."


def cleared(result: Augmented) -> Iterator[str]:
    yield f"Copies removed: {result.removed:,}. `mdata restore` makes them again."
    yield from totals(result)


def split(result: SplitSummary) -> Iterator[str]:
    yield f"Families: {result.families:,}, the largest of {many(result.largest_family, 'image')}."
    yield from parts_table("split", list(result.splits.items()))
    if result.left_out:
        yield f"Images in no split, as they are too close to a held-out one: {result.left_out:,}."
    yield from result.notes[:LISTED]
    yield "Next: mdata release v1, or mdata train"


def folded(result: Folded) -> Iterator[str]:
    originals = sum(fold.originals for fold in result.folds)
    families = f"Families: {result.families:,}, the largest of {many(result.largest_family, 'image')}."
    yield f"{result.k} folds of {originals:,} labelled originals. {families}"
    yield from parts_table("fold", list(enumerate(result.folds)))
    yield from result.notes[:LISTED]
    yield from [LEAKS_STAMP] if result.allow_leaks else ()
    yield "Next: mdata train"


def audited(audit: Audit) -> Iterator[str]:
    yield from (f"Fix of {fix.kind}: {fix.message}" for fix in audit.fixes)
    yield from ["To undo: mdata restore", ""] if audit.is_changed else ()
    for finding in audit:
        yield f"{finding.kind}: {finding.message}\n  {finding.cure}"
        yield from [f"  {finding.command}"] if finding.command else ()
    if audit:
        yield f"Report, with file names and pictures: {audit.report}"
        yield "Next: mdata app, where each finding is a saved view named `audit: ...`"
    else:
        yield "No fault was found.\nNext: mdata split, or mdata kfold --k 10"


def history(states: Sequence[State]) -> Iterator[str]:
    rows = [
        (
            state.id,
            state.time[:19].replace("T", " "),
            state.images,
            state.objects,
            ": ".join(filter(None, [state.event, state.changes])),
        )
        for state in states
    ]
    yield from table(("id", "time", "images", "objects", "after"), rows)
    yield "Next: mdata restore ID returns to that state."


def restored(result: Restored) -> Iterator[str]:
    yield f"Back at state {result.state}. Undone: {'; '.join(result.undone) or 'nothing'}."
    yield from totals(result)
    yield f"To undo this: mdata restore {result.previous_state}"


def relinked(result: Relinked) -> Iterator[str]:
    yield f"Relinked {many(result.relinked, 'image')}. Still missing: {result.missing:,}."


def diagnosed(checks: Sequence[Check]) -> Iterator[str]:
    for check in checks:
        yield f"{'FAIL' if not check.ok else 'note' if check.cure else 'ok':5} {check.name}: {check.detail}"
        yield from [f"      {check.cure}"] if check.cure else ()
