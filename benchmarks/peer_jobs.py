"""The scripts that a user would write without mdata. jobs.py runs them."""

import json
from pathlib import Path


def decode_reduced(source):
    import cv2
    import numpy as np

    from mdata.core.parallel import map_threads

    def decode(file):
        return cv2.imdecode(np.frombuffer(file.read_bytes(), np.uint8), cv2.IMREAD_REDUCED_COLOR_8).shape

    return lambda: len(list(map_threads(decode, sorted(Path(source).rglob("*.jpg")))))


def cleanvision_duplicates(source):
    from cleanvision import Imagelab

    def work():
        lab = Imagelab(data_path=source)
        lab.find_issues({"exact_duplicates": {}, "near_duplicates": {}}, verbose=False)
        return [
            [Path(file).name for file in group]
            for kind in ("exact", "near")
            for group in lab.info[f"{kind}_duplicates"]["sets"]
        ]

    return work


def _fiftyone():
    import fiftyone

    fiftyone.config.show_progress_bars = False
    fiftyone.list_datasets()  # starts the database
    return fiftyone


def fiftyone_start():
    _fiftyone()
    return lambda: None


def fiftyone_labelme(source):
    """FiftyOne has no labelme reader; this is the script that a user would write."""
    fo = _fiftyone()

    def sample(file):
        content = json.loads(file.read_bytes())
        width, height = content["imageWidth"], content["imageHeight"]
        polylines = [
            fo.Polyline(
                label=shape["label"],
                points=[[(x / width, y / height) for x, y in shape["points"]]],
                closed=True,
                filled=True,
            )
            for shape in content["shapes"]
        ]
        metadata = fo.ImageMetadata(width=width, height=height)
        return fo.Sample(
            str(file.parent / content["imagePath"]), metadata=metadata, ground_truth=fo.Polylines(polylines=polylines)
        )

    return lambda: len(
        fo.Dataset("peer", persistent=True).add_samples(map(sample, sorted(Path(source).glob("*.json"))))
    )


def fiftyone_yolo(source):
    fo = _fiftyone()

    def work():
        dataset = fo.Dataset.from_dir(source, fo.types.YOLOv5Dataset, split="train", name="peer", persistent=True)
        dataset.compute_metadata()
        return len(dataset)

    return work


def _with_dinov2(source):
    import timm
    from fiftyone.utils.torch import TorchImageModel, TorchImageModelConfig

    dataset = _fiftyone().Dataset.from_images([str(file) for file in sorted(Path(source).rglob("*.jpg"))])
    settings = {
        "entrypoint_fcn": timm.create_model,
        "entrypoint_args": {"model_name": "vit_small_patch14_reg4_dinov2.lvd142m", "pretrained": True, "img_size": 224},
        "image_size": [224, 224],
        "image_mean": list(timm.data.IMAGENET_DEFAULT_MEAN),
        "image_std": list(timm.data.IMAGENET_DEFAULT_STD),
        "embeddings_layer": "head",
    }
    return dataset, TorchImageModel(TorchImageModelConfig(settings))


def fiftyone_embeddings(source):
    dataset, model = _with_dinov2(source)
    return lambda: len(dataset.compute_embeddings(model, batch_size=8))


def fiftyone_masks(source):
    fo = _fiftyone()
    from fiftyone.utils.labels import segmentations_to_polylines

    def work():
        paths = {"data_path": f"{source}/images", "labels_path": f"{source}/masks"}
        dataset = fo.Dataset.from_dir(dataset_type=fo.types.ImageSegmentationDirectory, **paths)
        segmentations_to_polylines(dataset, "ground_truth", "outlines", {1: "1", 2: "2"}, mask_types="thing")
        return dataset.count("outlines.polylines")

    return work


def fiftyone_unique(source):
    """Of the unlabelled images alone."""
    from fiftyone.brain import compute_uniqueness

    dataset, model = _with_dinov2(source)
    return lambda: compute_uniqueness(dataset, model=model, batch_size=8)


def fiftyone_export(out):
    fo = _fiftyone()
    return lambda: fo.load_dataset("peer").export(
        out, fo.types.YOLOv5Dataset, label_field="ground_truth", split="train", export_media="symlink"
    )


def labelme2coco_convert(source, out):
    import labelme2coco

    return lambda: labelme2coco.convert(source, out)


def supervision_yolo(source):
    from supervision import DetectionDataset

    return lambda: len(
        DetectionDataset.from_yolo(f"{source}/images/train", f"{source}/labels/train", f"{source}/dataset.yaml")
    )


def stratified_folds(counts_file):
    import numpy as np
    from iterstrat.ml_stratifiers import MultilabelStratifiedKFold

    counts = np.load(counts_file)
    return lambda: [
        test.tolist()
        for _, test in MultilabelStratifiedKFold(10, shuffle=True, random_state=0).split(counts, counts > 0)
    ]


def pycocotools_ap(truth, results):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    coco = COCO(truth)
    evaluation = COCOeval(coco, coco.loadRes(results), "bbox")
    evaluation.params.areaRng, evaluation.params.areaRngLbl = evaluation.params.areaRng[:1], ["all"]  # AP alone

    def work():
        evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
        return evaluation.stats[0]

    return work


def fiftyone_evaluate(source, truth, results):
    """Stores the predictions and evaluates them, on a dataset that is there already."""
    fo = _fiftyone()
    dataset = fo.Dataset.from_dir(source, fo.types.YOLOv5Dataset, split="train")

    def work():
        content = json.loads(Path(truth).read_bytes())
        names = {category["id"]: category["name"] for category in content["categories"]}
        images = {image["id"]: (image, []) for image in content["images"]}
        for result in json.loads(Path(results).read_bytes()):
            image, found = images[result["image_id"]]
            box = [value / image[side] for value, side in zip(result["bbox"], ("width", "height") * 2, strict=True)]
            found.append(fo.Detection(label=names[result["category_id"]], bounding_box=box, confidence=result["score"]))
        by_name = {image["file_name"]: fo.Detections(detections=found) for image, found in images.values()}
        dataset.set_values("predictions", [by_name[Path(path).name] for path in dataset.values("filepath")])
        return dataset.evaluate_detections("predictions", eval_key="eval", compute_mAP=True).mAP()

    return work


def cleanlab_classes(file):
    """For each row of labels, the objects' ids from worst to best; at two strengths of regularisation."""
    import numpy as np
    from cleanlab.rank import get_label_quality_scores
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedKFold, cross_val_predict
    from sklearn.preprocessing import scale

    given = np.load(file)
    features = scale(given["vectors"])

    def ranked(names, c):
        labels = np.unique(names, return_inverse=True)[1]
        model = LogisticRegression(C=c, max_iter=200)
        folds = StratifiedKFold(5, shuffle=True, random_state=0)
        probabilities = cross_val_predict(model, features, labels, cv=folds, method="predict_proba")
        return given["ids"][np.argsort(get_label_quality_scores(labels, probabilities))].tolist()

    return lambda: {f"cleanlab, C={c}": [ranked(names, c) for names in given["labels"]] for c in (0.1, 0.01)}


def cleanlab_rankings(file):
    """Boxes from worst to best by ObjectLab's three scores; with its own thresholds, and with lower ones."""
    import numpy as np
    from cleanlab.object_detection import rank

    images = json.loads(Path(file).read_bytes())
    rows = [np.reshape(image["labels"], (-1, 5)) for image in images]
    labels = [{"bboxes": table[:, :4], "labels": table[:, 4].astype(int)} for table in rows]
    predictions = [[np.reshape(table, (-1, 5)) for table in image["predictions"]] for image in images]

    def ranked(high, low):
        given, boxes = {"labels": labels, "predictions": predictions}, []
        for scores, places in [
            (
                rank.compute_overlooked_box_scores(**given, high_probability_threshold=high),
                map(np.concatenate, predictions),
            ),
            (rank.compute_badloc_box_scores(**given, low_probability_threshold=low), rows),
            (rank.compute_swap_box_scores(**given, high_probability_threshold=high), rows),
        ]:
            for image, image_scores, place in zip(images, scores, places, strict=True):
                boxes += [
                    (score, image["name"], box[:4].tolist())
                    for score, box in zip(image_scores, place, strict=False)
                    if score < 1
                ]
        return [box[1:] for box in sorted(boxes)]

    settings = {"cleanlab": (None, None), "cleanlab at 0.7": (0.7, 0.5), "cleanlab at 0.5": (0.5, 0.3)}
    return lambda: {name: ranked(*thresholds) for name, thresholds in settings.items()}


def fiftyone_import(kind, source):
    if kind == "masks":
        return fiftyone_masks(source)
    fo = _fiftyone()
    options = {
        "yolo": {"dataset_type": fo.types.YOLOv5Dataset, "split": "train", "label_type": "polylines", "yaml_path": "data.yaml"},
        "coco": {"dataset_type": fo.types.COCODetectionDataset, "data_path": "images", "labels_path": "annotations.json", "label_types": "segmentations", "use_polylines": True},
        "voc": {"dataset_type": fo.types.VOCDetectionDataset, "data_path": "JPEGImages", "labels_path": "Annotations"},
        "cvat": {"dataset_type": fo.types.CVATImageDataset, "data_path": "images", "labels_path": "annotations.xml"},
        "images": {"dataset_type": fo.types.ImageDirectory},
    }  # fmt: skip
    return lambda: fo.Dataset.from_dir(source, **options[kind]).compute_metadata()


def fiftyone_write(name, kind, out):
    fo = _fiftyone()
    types = {"yolo": fo.types.YOLOv5Dataset, "coco": fo.types.COCODetectionDataset, "cvat": fo.types.CVATImageDataset}
    return lambda: fo.load_dataset(name).export(out, types[kind], label_field="ground_truth")


def fiftyone_counts(name):
    """Without the sizes of the objects, which it has no quick way to."""
    fo = _fiftyone()
    wanted = [fo.Count(), fo.CountValues("ground_truth.polylines.label"), fo.CountValues("metadata.width")]
    return lambda: len(fo.load_dataset(name).aggregate(wanted))


def fiftyone_rename(name, label):
    """To the name that it has, which is the same work."""
    fo = _fiftyone()
    return lambda: fo.load_dataset(name).map_labels("ground_truth", {label: label}).save("ground_truth")


def fiftyone_tag(name, ending):
    fo = _fiftyone()
    return lambda: fo.load_dataset(name).match(fo.ViewField("filepath").ends_with(ending)).tag_samples("peer")


def fiftyone_score(name, field):
    """Of predictions that are stored already; nothing is written."""
    fo = _fiftyone()
    return lambda: fo.load_dataset(name).exists(field).evaluate_detections(field, compute_mAP=True).mAP()


def fiftyone_app(name):
    """The App alone, with no evaluation, suspects or views."""
    fo = _fiftyone()
    session = fo.launch_app(fo.load_dataset(name), address="127.0.0.1", remote=True)
    print(json.dumps({"url": session.url}), flush=True)
    return lambda: session.wait(-1)


def cleanvision_audit(source):
    from cleanvision import Imagelab

    return lambda: Imagelab(data_path=source).find_issues(verbose=False)


def albumentations_copies(source, out, pipeline=None):
    """Fog and a mirror, or else a saved pipeline; on all cores, without labels."""
    import cv2

    from mdata.augment.transforms import albumentations
    from mdata.core.parallel import map_threads

    usual = [albumentations.RandomFog(p=1), albumentations.HorizontalFlip(p=1)]
    chain = albumentations.load(pipeline) if pipeline else albumentations.Compose(usual, seed=0)

    def copy(file):
        return cv2.imwrite(f"{out}/{file.name}", chain(image=cv2.imread(str(file)))["image"])

    Path(out).mkdir()
    return lambda: sum(map_threads(copy, Path(source).glob("*.jpg")))
