"""Times the App's start beside a bare FiftyOne App, and a click on Accept, in synthetic projects with a scored run."""

import os

import synthetic
from harness import best_of, command, job, options, scratch


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--images", nargs="*", type=int, default=[40, 60_000])
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    for count in arguments.images:
        with scratch() as folder:
            os.environ["FIFTYONE_PLUGINS_DIR"] = str(folder / "plugins")
            project = folder / "typed"
            photos = synthetic.heaps(arguments.data / f"app-{count}", count, (128, 96), 2, 0, True)
            command(project, "import", "labelme", photos)
            job("mdata_add_run", project)
            first = job("mdata_app_complete", project)
            ours = best_of(arguments.repeats, lambda _, project=project: command(project, "app", "--no-browser"))
            bare = best_of(arguments.repeats, lambda _: job("fiftyone_app", "typed", python=arguments.peers))
            again = job("mdata_app_complete", project)
            click = job("mdata_accept_click", project)
            print(
                f"{count:6} images | opens in {ours.whole_s:.1f} s, FiftyOne in {bare.whole_s:.1f} s"
                f" ({bare.whole_s / ours.whole_s:.1f}x) | mdata's CPU time until all is ready: {first.result:.1f} s"
                f" at first, then {again.result:.1f} s | Accept {click.result:.3f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
