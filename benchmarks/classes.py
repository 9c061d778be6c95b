"""`mdata evaluate` on the same 6,000 synthetic boxes, in 300 classes and in 3,000."""

import json
from pathlib import Path

from PIL import Image

from harness import best_of, command, options, scratch

IMAGES, BOXES = 300, 20


def write_set(folder: Path, classes: int) -> None:
    """Every tenth prediction has the wrong class."""
    folder.mkdir()
    images, annotations, predictions = [], [], []
    for image in range(1, IMAGES + 1):
        Image.effect_noise((640, 64), 50).save(folder / f"photo-{image}.jpg")
        images.append({"id": image, "file_name": f"photo-{image}.jpg", "width": 640, "height": 64})
        for box in range(BOXES):
            number = len(annotations)
            place = {"image_id": image, "bbox": [32 * box, 10, 28, 40]}
            annotations.append({"id": number + 1, "category_id": number % classes + 1, **place})
            predicted = (number + (number % 10 == 0)) % classes + 1
            predictions.append({"category_id": predicted, "score": 0.5 + number % 49 / 100, **place})
    categories = [{"id": number, "name": f"part {number}"} for number in range(1, classes + 1)]
    truth = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "annotations.json").write_text(json.dumps(truth), encoding="utf-8")
    (folder.parent / "results.json").write_text(json.dumps(predictions), encoding="utf-8")


def evaluate_seconds(classes: int) -> float:
    with scratch() as folder:
        write_set(folder / "set", classes)
        command(folder / "project", "import", "coco", folder / "set")
        arguments = "evaluate", "--predictions", folder / "results.json"
        return best_of(2, lambda _: command(folder / "project", *arguments)).whole_s


def main() -> None:
    options(__doc__).parse_args()
    few, many = evaluate_seconds(300), evaluate_seconds(3000)
    print(f"300 classes: {few:.1f} s; 3,000 classes: {many:.1f} s ({many / few:.1f}x)")


if __name__ == "__main__":
    main()
