"""From the photos of the muck piles to the blast report, with SAM: the time, the balls and what is outlined."""

from pathlib import Path

from harness import command, options, scratch


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("samples", type=Path, help="the folder that holds muck-piles")
    photos = parser.parse_args().samples.resolve() / "muck-piles"
    with scratch() as folder:
        timing = command(folder, "measure", "rocks", photos, "--marker-diameter-mm", 200)
    result, count = timing.result, len(timing.result["each_photo"])
    print(
        f"{count} photos: {timing.whole_s / count:.1f} s each, with start-up and report; peak {timing.peak_mb:.0f} MB"
    )
    print(f"{result['markers']} balls, {result['rocks']} rocks, {result['unoutlined_share']:.0%} not outlined")


if __name__ == "__main__":
    main()
