"""Checks that exports load in the tools that they are for. Run it with a Python that has those tools:

python benchmarks/consumers.py labelme|yolo|coco FOLDER
"""

import sys
from pathlib import Path


def labelme(folder: Path) -> tuple[int, int]:
    from labelme import LabelFile

    files = [LabelFile(str(file)) for file in folder.rglob("[!.]*.json")]
    return len(files), sum(len(file.shapes) for file in files)


def yolo(folder: Path) -> tuple[int, int]:
    from ultralytics.data.dataset import YOLODataset
    from ultralytics.data.utils import check_det_dataset

    data = check_det_dataset(str(folder / "data.yaml"), autodownload=False)
    labels = [
        label
        for split in ("train", "val", "test")
        if data.get(split)
        for label in YOLODataset(data[split], data=data, augment=False).labels
    ]
    return len(labels), sum(len(label["cls"]) for label in labels)


def coco(folder: Path) -> tuple[int, int]:
    from pycocotools.coco import COCO

    content = COCO(folder / "annotations.json")
    for annotation in content.anns.values():
        assert not annotation["segmentation"] or content.annToRLE(annotation)
    return len(content.imgs), len(content.anns)


if __name__ == "__main__":
    print("{} images, {} shapes".format(*globals()[sys.argv[1]](Path(sys.argv[2]).resolve())))
