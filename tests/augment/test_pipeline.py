import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

import mdata
from making import edit_json, sample, write_scenes, write_text
from mdata.augment import transforms
from mdata.augment.copies import plan_pipeline_copy, render
from mdata.augment.pipeline import check_boxes
from mdata.augment.pipeline_file import read_pipeline
from mdata.core.geometry import areas_px2, to_region
from mdata.core.objects import Shape

# isort: split
import albumentations as A

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TRIANGLE = np.array([(40.0, 30), (100, 30), (40, 90)])
MOVES = [
    *(A.HorizontalFlip(), A.VerticalFlip(), A.Transpose(), A.D4(), A.RandomRotate90()),
    *(A.Resize(200, 90), A.RandomScale(0.5), A.LongestMaxSize(333), A.SmallestMaxSize(77)),
    *(A.RandomCrop(80, 70), A.RandomCrop(150, 90, pad_if_needed=True), A.CenterCrop(70, 70), A.Crop(50, 10, 150, 99)),
    *(A.RandomResizedCrop((99, 140), (0.4, 1)), A.RandomSizedCrop((70, 100), (150, 150)), A.RandomCropFromBorders()),
    *(A.BBoxSafeRandomCrop(), A.RandomSizedBBoxSafeCrop(90, 130), A.AtLeastOneBBoxRandomCrop(80, 80)),
    *(A.CropAndPad((-40, 20, 9, -55)), A.CropAndPad(percent=(-0.3, 0.3), keep_size=False)),
    *(A.Pad((5, 10, 15, 20)), A.PadIfNeeded(200, 200, position="random")),
    *(A.Rotate(), A.Rotate(30, crop_border=True), A.SafeRotate(), A.ShiftScaleRotate()),
    *(A.Affine(scale=(0.7, 1.4), translate_px=(-20, 20), shear=(-20, 20)), A.Affine(rotate=40, fit_output=True)),
    *(A.Perspective(), A.Perspective(keep_size=False), A.Perspective(fit_output=True)),
    *(transforms.Rotate(), transforms.Mirror(), transforms.Flip()),
    A.Sequential([A.Crop(60, 0, 160, 120), A.Pad(40), A.Rotate(p=1)]),  # what was cut off stays away
]


def saved(folder, *steps, data_format="json"):
    A.save(A.Compose(list(steps)), folder / f"pipeline.{data_format}", data_format)
    return folder / f"pipeline.{data_format}"


def copy_of(source, pixels, text, index=0):
    return render(plan_pipeline_copy(source, text, 0, index, Path()), source, pixels)


@pytest.mark.parametrize("transform", MOVES, ids=lambda transform: type(transform).__name__)
def test_an_outline_lies_on_its_pixels(tmp_path, transform):
    ys, xs = np.mgrid[:120, :160] + 0.5
    cover = ((xs > 40) & (ys > 30)) * (0.5 + 130 - xs - ys).clip(0, 1)  # the diagonal halves its pixels
    pixels = np.repeat(np.rint(255 * cover).astype(np.uint8)[..., None], 3, axis=2)
    source = sample("a.png", [Shape("rock", outline=(TRIANGLE,))], (160, 120))
    transform.p = 1
    text = read_pipeline(saved(tmp_path, transform))
    for index in range(4):
        copy, made = copy_of(source, pixels, text, index)
        light = made[..., 0] / 255
        assert light.shape == (copy.height, copy.width)
        assert areas_px2(copy.objects).sum() == pytest.approx(light.sum(), rel=0.02, abs=3)
        if light.sum() > 100:
            centroid = to_region(copy.objects.outlines[0]).centroid
            centre = (np.mgrid[: copy.height, : copy.width] + 0.5).reshape(2, -1) @ light.ravel() / light.sum()
            assert (centroid.y, centroid.x) == pytest.approx(tuple(centre), abs=0.2)


def test_every_transform_of_albumentations_is_repeatable_or_refused_by_name(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (120, 160, 3), np.uint8)
    source, refused = sample("a.png", [Shape("rock", outline=(TRIANGLE,))], (160, 120)), set()
    kinds = (A.ImageOnlyTransform, A.DualTransform)
    for name in [name for name, value in vars(A).items() if isinstance(value, type) and issubclass(value, kinds)]:
        node = {"__class_fullname__": name, "p": 1}
        if name not in ("Lambda", "ImageOnlyTransform", "DualTransform", "Transform3D"):
            try:
                text = read_pipeline(write_text(tmp_path / "p.json", json.dumps({"transform": node})))
                text = read_pipeline(saved(tmp_path, getattr(A, name)(p=1)))
                first, second = (copy_of(source, pixels, text)[1] for _ in range(2))
            except mdata.MdataError as error:
                assert name in str(error) and "has no argument" not in str(error), name
                refused.add(name)
            else:
                assert first.dtype == np.uint8 and first.shape[2] == 3 and np.array_equal(first, second), name
    assert refused >= {"ElasticTransform", "RandomGridShuffle", "Normalize", "Mosaic", "TextImage", "ZoomBlur"}
    assert refused.isdisjoint({"GaussNoise", "CoarseDropout", "CLAHE", "RandomFog", "ColorJitter", "ToGray", "Erasing"})


def test_steps_are_chosen_independently_and_only_hiding_makes_an_ignore_region(tmp_path):
    pixels = np.zeros((120, 160, 3), np.uint8)
    pixels[30:60, 40:80] = 200
    source = sample("a.png", [Shape("rock", (40, 30, 80, 60))], (160, 120))
    text = read_pipeline(saved(tmp_path, A.HorizontalFlip(), A.InvertImg(), A.OneOf([A.Transpose(), A.NoOp()], p=1)))
    copies = [copy_of(source, pixels, text, index)[0] for index in range(60)]
    assert len({tuple(copy.lineage.parameters["pipeline"]["steps"]) for copy in copies}) == 8
    assert not any(copy.objects.ignore.any() for copy in copies)
    covering = A.CoarseDropout((1, 1), (120, 120), (160, 160), p=1)
    assert copy_of(source, pixels, read_pipeline(saved(tmp_path, covering)))[0].objects.ignore.all()


def test_a_turn_that_loosens_a_bare_box_is_refused_and_ours_never_does(tmp_path):
    source = sample("a.png", [Shape("rod", (40, 30, 120, 50))], (160, 120))

    def planned(transform, index=0):
        copy = plan_pipeline_copy(source, read_pipeline(saved(tmp_path, transform)), 0, index, Path())
        check_boxes(copy.lineage.parameters["pipeline"], source)
        return render(copy, source, np.zeros((120, 160, 3), np.uint8))[0].objects

    with pytest.raises(mdata.MdataError, match=r"Rotate would make a box of a\.png"):
        planned(A.Rotate((20, 30), p=1))
    assert all(1599 < areas_px2(planned(transforms.Rotate((0, 1), p=1), index).targets)[0] < 1761 for index in range(9))


@pytest.mark.parametrize(
    ("node", "words"),
    [
        ({"__class_fullname__": "os.system", "command": "echo"}, "os.system is not a transform"),
        ({"__class_fullname__": "Lambda", "__name__": "mine"}, "Lambda is a Python function"),
        ({"__class_fullname__": "Rotate", "border_mode": 4}, "Rotate fills its gaps"),
        ({"__class_fullname__": "GaussNoise", "var_limit": [10, 50]}, "GaussNoise has no argument 'var_limit'"),
        ({"__class_fullname__": "Blur", "p": 7}, "Blur has wrong arguments"),
        ({"__class_fullname__": "Resize", "width": 10**6, "height": 10**6}, "Resize has a size above"),
        ({"__class_fullname__": "Compose", "transforms": []}, "has no transform"),
        ([], "is not a pipeline"),
    ],
)
def test_refusals(tmp_path, node, words):
    with pytest.raises(mdata.MdataError, match=words):
        read_pipeline(write_text(tmp_path / "p.json", json.dumps({"transform": node})))


def test_a_yaml_file_runs_no_code(tmp_path):
    text = f"transform: !!python/object/apply:os.mkdir [{json.dumps(str(tmp_path / 'made'))}]"
    with pytest.raises(mdata.MdataError, match="is not a pipeline"):
        read_pipeline(write_text(tmp_path / "p.yaml", text))
    assert not (tmp_path / "made").exists()


def test_copies_for_which_no_step_was_chosen_are_counted(imported, tmp_path):
    (note,) = imported.augment(pipeline=saved(tmp_path, A.InvertImg(p=0.5), A.NoOp()), copies=2).notes
    dataset = imported.dataset()
    pairs = [(copy, dataset.source_of(copy)) for copy in dataset.samples if copy.lineage]
    same = sum(cv2.absdiff(*(cv2.imread(sample.path) for sample in pair)).mean() < 5 for pair in pairs)
    assert 0 < same < 12 and note.startswith(f"{same} of the new copies only repeat")
    assert imported.augment(pipeline=saved(tmp_path, A.InvertImg(p=1))).notes == []


def test_copies_are_made_again_without_the_file_and_follow_their_sources(imported, photos, tmp_path):
    steps = A.RandomSizedBBoxSafeCrop(96, 128), A.GaussNoise((0.01, 0.02), p=1), transforms.Dust(0.2), A.D4()
    file = saved(tmp_path, *steps, data_format="yaml")
    with pytest.raises(mdata.MdataError, match="RandomCrop fails on"):
        imported.augment(pipeline=saved(tmp_path, A.RandomCrop(500, 500)))
    assert imported.preview(pipeline=file).is_file()
    assert imported.augment(pipeline=file, copies=2).added == 12
    assert imported.augment(pipeline=saved(tmp_path, *steps), copies=2).added == 0
    file.unlink()

    def copies():
        return [copy for copy in imported.dataset().samples if copy.lineage]

    pictures = {copy.id: copy.path.read_bytes() for copy in copies()}
    assert {len(copy.objects) for copy in copies()} == {3}
    edit_json(photos / "0.json", lambda labels: labels["shapes"].pop())
    imported.import_("labelme", photos)
    assert sorted(len(copy.objects) for copy in copies()) == [2] * 2 + [3] * 10
    imported.clear_copies(), imported.restore()
    assert {copy.id: copy.path.read_bytes() for copy in copies()} == pictures
    other = write_scenes(tmp_path / "other", 1, first=50)
    shutil.copy(other / "50.jpg", photos / "1.jpg")
    imported.import_("labelme", photos)
    assert len(copies()) == 12 and len({copy.id for copy in copies()} - pictures.keys()) == 2
    imported.split(val=0.3, test=0)
    imported.release("v1")
    assert "GaussNoise" in next(imported.root.rglob("card.html")).read_text(encoding="utf-8")
