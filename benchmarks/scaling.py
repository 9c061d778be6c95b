"""Times small jobs on 40 and on 60,000 synthetic images, and measures what 1,000 one-label edits add to the history."""

import os
import statistics
import time
from pathlib import Path

import synthetic
from harness import command, job, options, scratch
from mdata.history.index import RECENT_MS

SIZE, OUTLINES = (128, 96), 2
REPEATS = 5
NEW_IMAGES = 10  # in a small import


def with_suspects(project: Path, photos: Path) -> list[str]:
    """Makes a project with a scored run, and returns the ids of its suspects."""
    command(project, "import", "labelme", photos)
    job("mdata_add_run", project)
    return [suspect["id"] for suspect in command(project, "review").result["suspects"]]


def jobs(data: Path, suspects: list[str], repeat: int) -> dict[str, list[object]]:
    new = synthetic.heaps(data / f"scaling-new-{repeat}", NEW_IMAGES, SIZE, OUTLINES, 10**6 + NEW_IMAGES * repeat, True)
    return {
        "stats": ["stats"],
        "history": ["history"],
        f"import of {NEW_IMAGES} images": ["import", "labelme", new],
        "one Accept": ["review", "--accept", suspects[repeat]],
    }


def size_mb(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 1e6


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--edits", type=int, default=1000)
    arguments = parser.parse_args()
    photos = {
        40: synthetic.heaps(arguments.data / "scaling-40", 40, SIZE, OUTLINES, 0, True),
        60_000: synthetic.heaps(arguments.data / "wide-many", 60_000, SIZE, OUTLINES, 0, True),
    }
    with scratch() as folder:
        os.environ["FIFTYONE_PLUGINS_DIR"] = str(folder / "plugins")
        suspects = {count: with_suspects(folder / str(count), photos[count]) for count in photos}
        time.sleep(RECENT_MS / 1000)
        seconds: dict[str, dict[int, list[float]]] = {}
        for repeat in range(REPEATS):
            for count in photos:
                for name, line in jobs(arguments.data, suspects[count], repeat).items():
                    timing = command(folder / str(count), *line)
                    seconds.setdefault(name, {}).setdefault(count, []).append(timing.whole_s)
        for name, by_count in seconds.items():
            few, many = map(statistics.median, by_count.values())
            print(f"{name:20} {few:.2f} s on 40 images, {many:.2f} s on 60,000 ({many / few:.2f}x)", flush=True)
        few, many = (job("mdata_accept_click", folder / str(count)).result for count in photos)
        print(f"Accept in the App    {few:.2f} s on 40 images, {many:.2f} s on 60,000 ({many / few:.2f}x)", flush=True)
        work = folder / "60000/mdata-work"
        before_mb = size_mb(work)
        job("mdata_edits", folder / "60000", arguments.edits)
        print(
            f"{arguments.edits:,} edits, each recorded: mdata-work grew from {before_mb:.1f} MB by {size_mb(work) - before_mb:.2f} MB"
        )


if __name__ == "__main__":
    main()
