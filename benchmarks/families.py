"""Finding families, beside decoding the images once and beside CleanVision's duplicate search."""

import tempfile

from wide import SHAPES

from harness import command, job, options, scratch
from synthetic import COPY_EVERY, LARGE, heaps, yolo_set


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--images", type=int, default=6034, help="of 2592x1944")
    parser.add_argument("--small-images", type=int, default=60_000, help="of 128x96, through `mdata kfold`")
    parser.add_argument("--alone", action="store_true", help="without CleanVision")
    arguments = parser.parse_args()

    if count := arguments.images:
        source = yolo_set(arguments.data, count, LARGE, distinct=True)
        pairs = [(f"{n - 1:06d}.jpg", f"{n:06d}.jpg") for n in range(1, count, COPY_EVERY)]
        job("decode_reduced", source)  # so that all find the files in memory
        decoding = job("decode_reduced", source).work_s
        with tempfile.TemporaryDirectory() as cache:
            ours, cached = (job("mdata_families", source, cache) for _ in range(2))
        found = sum(ours.result[first] == ours.result[second] for first, second in pairs)
        print(f"{count} images of {LARGE[0]}x{LARGE[1]}. Decoding once at an eighth: {decoding:.1f} s")
        print(
            f"  mdata: {ours.work_s:.1f} s ({ours.work_s / decoding:.2f}x decoding), again {cached.work_s:.1f} s, peak {ours.peak_mb:.0f} MB"
        )
        print(
            f"    {found} of {len(pairs)} copies found; {len(set(ours.result.values()))} families of {count - len(pairs)} sources",
            flush=True,
        )
        if not arguments.alone:
            theirs = job("cleanvision_duplicates", source / "images", python=arguments.peers)
            found = sum(any({*pair} <= {*group} for group in theirs.result) for pair in pairs)
            print(
                f"  CleanVision: {theirs.work_s:.1f} s ({theirs.work_s / ours.work_s:.1f}x); {found} of {len(pairs)} copies found",
                flush=True,
            )

    if count := arguments.small_images:
        _, size, outlines = SHAPES["many"]
        name = "wide-many" if count == SHAPES["many"][0] else f"heaps-{count}"
        photos = heaps(arguments.data / name, count, size, outlines, 0, True)
        with scratch() as folder:
            command(folder / "project", "import", "labelme", photos)
            timing = command(folder / "project", "kfold")
        print(
            f"`mdata kfold` on {count} images of {size[0]}x{size[1]}: {timing.whole_s:.0f} s, "
            f"peak {timing.peak_mb:.0f} MB without its workers, {timing.result['families']} families",
            flush=True,
        )
        if not arguments.alone:
            theirs = job("cleanvision_duplicates", photos, python=arguments.peers)
            print(f"  CleanVision: {theirs.whole_s:.0f} s ({theirs.whole_s / timing.whole_s:.1f}x)")


if __name__ == "__main__":
    main()
