"""Start-up, import and export, beside FiftyOne, labelme2coco and supervision."""

from pathlib import Path

from harness import Timing, best_of, command, job, options, scratch
from synthetic import LARGE, labelme_set, yolo_set


def report(title: str, ours: Timing, peers: dict[str, Timing]) -> None:
    print(
        f"{title}\n  mdata: command {ours.whole_s:.2f} s, start-up aside {ours.work_s:.2f} s, peak {ours.peak_mb:.0f} MB"
    )
    for name, peer in peers.items():
        whole, work = peer.whole_s / ours.whole_s, peer.work_s / ours.work_s
        print(
            f"  {name}: {peer.whole_s:.2f} s ({whole:.1f}x), start-up aside {peer.work_s:.2f} s ({work:.1f}x)",
            flush=True,
        )


def our_import(folder: Path, format_name: str, source: Path, repeats: int) -> Timing:
    typed = best_of(repeats, lambda n: command(folder / f"typed-{n}", "import", format_name, source))
    return typed._replace(
        work_s=best_of(repeats, lambda n: job("mdata_import", folder / f"api-{n}", format_name, source)).work_s
    )


def our_export(folder: Path, repeats: int) -> Timing:
    typed = best_of(
        repeats, lambda n: command(folder / "typed-0", "export", "yolo", folder / f"typed-out-{n}", "--link")
    )
    return typed._replace(
        work_s=best_of(repeats, lambda n: job("mdata_export", folder / "typed-0", folder / f"out-{n}")).work_s
    )


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--scale", type=float, default=1, help="of 300 labelme files and 6,034 YOLO images")
    parser.add_argument("--alone", action="store_true", help="without the peers")
    parser.add_argument("--repeats", type=int, default=2)
    arguments = parser.parse_args()
    peers, repeats = not arguments.alone, arguments.repeats

    source = labelme_set(arguments.data, count := round(300 * arguments.scale))
    with scratch() as folder:
        others = peers and {
            "FiftyOne": job("fiftyone_labelme", source),
            "labelme2coco": job("labelme2coco_convert", source, folder / "coco", python=arguments.peers),
        }
        report(f"Import {count} labelme files", our_import(folder, "labelme", source, repeats), others or {})

    source = yolo_set(arguments.data, count := round(6034 * arguments.scale), LARGE, distinct=False)
    with scratch() as folder:
        others = peers and {
            "FiftyOne": job("fiftyone_yolo", source),
            "supervision": job("supervision_yolo", source, python=arguments.peers),
        }
        report(f"Import {count} YOLO images", our_import(folder, "yolo", source, repeats), others or {})
        others = peers and {"FiftyOne": job("fiftyone_export", folder / "peer-out")}
        report("Export them as YOLO, linked", our_export(folder, repeats), others or {})

    with scratch() as folder:
        command(folder / "small", "import", "labelme", labelme_set(arguments.data, 30))
        ours, theirs = (
            best_of(3, lambda _: command(folder / "small", "stats")),
            best_of(3, lambda _: job("fiftyone_start")),
        )
        print(
            f"`mdata stats` from cold on 3,000 polygons: {ours.whole_s:.2f} s; FiftyOne's start: {theirs.whole_s:.2f} s ({theirs.whole_s / ours.whole_s:.1f}x)"
        )


if __name__ == "__main__":
    main()
