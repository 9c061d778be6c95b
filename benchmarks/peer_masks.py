"""The peer's job for masks.py."""

from peer_jobs import _fiftyone


def fiftyone_masks(source):
    fo = _fiftyone()
    from fiftyone.utils.labels import segmentations_to_polylines

    def work():
        paths = {"data_path": f"{source}/images", "labels_path": f"{source}/masks"}
        dataset = fo.Dataset.from_dir(dataset_type=fo.types.ImageSegmentationDirectory, **paths)
        segmentations_to_polylines(dataset, "ground_truth", "outlines", {1: "1", 2: "2"}, mask_types="thing")
        return dataset.count("outlines.polylines")

    return work
