"""Trains one peer for a given time and writes its COCO results on `val`. Run by detectors.py, in the peers' Python.

Usage: peer_detectors.py PEER PROJECT SIDE_PX SECONDS SEED OUT, where PROJECT holds the exports `coco` and `yolo`.
"""

import json
import math
import os
import sys
import tempfile
import time
from pathlib import Path

os.environ.update(OMP_NUM_THREADS=str(os.cpu_count()), YOLO_OFFLINE="1", YOLO_CONFIG_DIR=tempfile.gettempdir())

import numpy as np
import pycocotools.mask
import torch
from PIL import Image
from pycocotools.coco import COCO


def results(image, category_ids, boxes_xyxy, scores, masks):
    for row, (x0, y0, x1, y1) in enumerate(boxes_xyxy.tolist()):
        result = {"image_id": image["id"], "category_id": int(category_ids[row]), "score": float(scores[row])}
        if masks is not None:
            rle = pycocotools.mask.encode(np.asfortranarray(masks[row].numpy().astype(np.uint8)))
            result["segmentation"] = {"size": rle["size"], "counts": rle["counts"].decode()}
        yield result | {"bbox": [x0, y0, x1 - x0, y1 - y0]}


def ultralytics_model(name, project, coco, side_px, seconds, seed):
    """From scratch, with its own recipe. Left alone it would use one core of two."""
    from ultralytics import YOLO

    model, batches = YOLO(f"{name}.yaml"), []
    model.add_callback("on_train_start", lambda _: torch.set_num_threads(os.cpu_count()))
    model.add_callback("on_train_batch_end", lambda trainer: batches.append(trainer.batch_size))
    with tempfile.TemporaryDirectory() as runs:
        model.train(
            data=str(project / "yolo" / "data.yaml"),
            time=seconds / 3600,
            imgsz=side_px,
            seed=seed,
            project=runs,
            pretrained=False,
            cache="ram",
            val=False,
            plots=False,
            device="cpu",
        )
    found, category_ids = [], np.array(sorted(coco.cats))
    for image in coco.imgs.values():
        if image["split"] == "val":
            path = project / "coco" / "images" / image["file_name"]
            (seen,) = model.predict(path, imgsz=side_px, conf=0.001, retina_masks=True, verbose=False)
            masks = None if seen.masks is None else seen.masks.data
            found += results(
                image, category_ids[seen.boxes.cls.long().numpy()], seen.boxes.xyxy, seen.boxes.conf, masks
            )
    return found, sum(batches)


def stock_mask_rcnn(_, project, coco, side_px, seconds, seed):
    """torchvision's model, from ImageNet's ResNet-50, with its tutorial's SGD, at the images' own size."""
    import timm
    from torchvision.models.detection import MaskRCNN
    from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
    from torchvision.transforms.functional import to_tensor

    def pixels(image):
        return to_tensor(Image.open(project / "coco" / "images" / image["file_name"]).convert("RGB"))

    def example(image):
        labels = coco.imgToAnns[image["id"]]
        boxes = torch.tensor([label["bbox"] for label in labels])
        boxes[:, 2:] += boxes[:, :2]
        masks = torch.from_numpy(np.stack([coco.annToMask(label) for label in labels]))
        classes = torch.tensor([label["category_id"] for label in labels])
        return pixels(image), {"boxes": boxes, "labels": classes, "masks": masks}

    torch.manual_seed(seed)
    backbone = resnet_fpn_backbone(backbone_name="resnet50", weights=None)
    backbone.body.load_state_dict(timm.create_model("resnet50.a1_in1k", pretrained=True).state_dict(), strict=False)
    model = MaskRCNN(backbone, len(coco.cats) + 1, min_size=side_px, max_size=side_px)
    examples = [example(image) for image in coco.imgs.values() if image["split"] == "train"]
    optimizer = torch.optim.SGD([p for p in model.parameters() if p.requires_grad], 0, 0.9, weight_decay=5e-4)
    started, seen = time.perf_counter(), 0
    while (progress := (time.perf_counter() - started) / seconds) < 1:
        optimizer.param_groups[0]["lr"] = 0.005 * min(1, 0.01 + progress / 0.1) * (1 + math.cos(math.pi * progress)) / 2
        images, targets = zip(*(examples[index] for index in torch.randperm(len(examples))[:2]), strict=True)
        optimizer.zero_grad()
        sum(model(list(images), list(targets)).values()).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 10)
        optimizer.step()
        seen += len(images)
    found = []
    model.eval()
    for image in coco.imgs.values():
        if image["split"] == "val":
            with torch.no_grad():
                (out,) = model([pixels(image)])
            found += results(image, out["labels"], out["boxes"], out["scores"], out["masks"][:, 0] > 0.5)
    return found, seen


if __name__ == "__main__":
    peer, project, side_px, seconds, seed, out = sys.argv[1:]
    train = stock_mask_rcnn if peer == "torchvision" else ultralytics_model
    labels = COCO(Path(project, "coco", "annotations.json"))
    found, seen = train(peer, Path(project), labels, int(side_px), float(seconds), int(seed))
    Path(out).write_text(json.dumps(found), encoding="utf-8")
    print(json.dumps({"images_seen": seen}))
