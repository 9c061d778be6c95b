"""Scoring ten synthetic predictions an image, beside pycocotools and FiftyOne; and masks on crowded photos."""

import json
from pathlib import Path

import numpy as np

from harness import best_of, command, job, options, scratch
from synthetic import LARGE, labelme_set, yolo_set


def write_results(truth: Path, results: Path, per_image: int) -> None:
    """Each image's objects, shifted a little; and others shifted more, to make up the number."""
    rng, by_image, predictions = np.random.default_rng(0), {}, []
    for annotation in json.loads(truth.read_bytes())["annotations"]:
        by_image.setdefault(annotation["image_id"], []).append(annotation)
    for annotations in by_image.values():
        for n in range(per_image):
            true, is_near = annotations[n % len(annotations)], n < len(annotations)
            shift = rng.normal(0, 6 if is_near else 60, 2)
            predictions.append({
                "image_id": true["image_id"],
                "category_id": true["category_id"],
                "bbox": np.add(true["bbox"], (*shift, 0, 0)).round(2).tolist(),
                "segmentation": [(np.reshape(ring, (-1, 2)) + shift).round(2).ravel().tolist() for ring in true["segmentation"]],
                "score": round(rng.uniform(0.3, 1) if is_near else rng.uniform(0, 0.6), 5),
            })  # fmt: skip
    results.write_text(json.dumps(predictions), encoding="utf-8")


def prepare(folder: Path, format_name: str, source: Path, per_image: int) -> tuple[Path, Path, Path]:
    project, truth, results = folder / "project", folder / "coco/annotations.json", folder / "results.json"
    command(project, "import", format_name, source)
    command(project, "export", "coco", truth.parent, "--link")
    write_results(truth, results, per_image)
    return project, truth, results


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--images", type=int, default=6034)
    parser.add_argument("--alone", action="store_true", help="without FiftyOne")
    arguments = parser.parse_args()
    source = yolo_set(arguments.data, arguments.images, LARGE, distinct=True)
    with scratch() as folder:
        project, truth, results = prepare(folder, "yolo", source, 10)
        command(project, "kfold")  # so that there are folds to choose thresholds on, and families to resample
        ours, theirs = best_of(3, lambda _: job("mdata_ap", project, results)), job("pycocotools_ap", truth, results)
        print(
            f"{arguments.images} images. AP alone: {ours.work_s:.3f} s; pycocotools {theirs.work_s:.2f} s ({theirs.work_s / ours.work_s:.0f}x); they differ by {abs(ours.result - theirs.result):.0e}"
        )
        ours = best_of(2, lambda _: command(project, "evaluate", "--predictions", results))
        print(
            f"`mdata evaluate`: {ours.whole_s:.1f} s, peak {ours.peak_mb:.0f} MB, AP {ours.result['box']['ap']:.4f}",
            flush=True,
        )
        if not arguments.alone:
            theirs = job("fiftyone_evaluate", source, truth, results)
            print(
                f"FiftyOne, start-up aside: {theirs.work_s:.1f} s ({theirs.work_s / ours.whole_s:.1f}x), AP {theirs.result:.4f}",
                flush=True,
            )
    with scratch() as folder:
        project, _, results = prepare(folder, "labelme", labelme_set(arguments.data, 30), 300)
        ours = command(project, "evaluate", "--predictions", results)
        print(f"300 outlines on each of 30 photos of 5 megapixels: {ours.whole_s:.1f} s, peak {ours.peak_mb:.0f} MB")


if __name__ == "__main__":
    main()
