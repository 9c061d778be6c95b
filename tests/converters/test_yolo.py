import numpy as np
import pytest
import yaml

from making import by_name, only, read, rejections, shape, write_image, write_labelme, write_text
from mdata.core.errors import MdataError
from mdata.core.geometry import areas_px2
from mdata.core.images import load_image

ROW = "1 0.5 0.5 0.2 0.25\n"
BOX = [40, 30, 60, 50]


def write_set(folder, files):
    for name, text in files.items():
        write_image(folder / name) if text is None else write_text(folder / name, text)
    return folder


def one_file(folder, rows):
    return read("yolo", write_set(folder, {"classes.txt": "bolt\nnut\n", "a.jpg": None, "a.txt": rows}))


SPLIT = {"train/images/a.jpg": None, "train/labels/a.txt": ROW}
NAMES = "names: [bolt, nut]\n"
ALIASES = "l0: &l0 x\n" + "".join(f"l{n}: &l{n} [{f'*l{n - 1}, ' * 20}]\n" for n in range(1, 10))


@pytest.mark.parametrize(
    ("files", "tags"),
    [
        ({**SPLIT, "data.yaml": NAMES + "train: train/images"}, ("train",)),
        (
            {**SPLIT, "data.yaml": "names:\n  1: nut\n  0: bolt\nvalidation: ../train/images\ntest: test/images"},
            ("val",),
        ),
        ({**SPLIT, "data.yaml": NAMES + "path: D:\\someone\\set\nvalid: [train\\images]"}, ("val",)),
        ({**SPLIT, "configs/set.yml": NAMES + "test: /home/someone/set/train/images\ndownload: exit(1)"}, ("test",)),
        ({**SPLIT, "data.yaml": NAMES + "val: list.txt", "list.txt": "./train/images/a.jpg\r\n"}, ("val",)),
        ({"images/x/images/a.jpg": None, "images/x/labels/a.txt": ROW, "data.yaml": NAMES}, ()),
        (
            {"obj/a.jpg": None, "obj/a.txt": ROW, "obj.names": "bolt\nnut", "valid.txt": "data/obj/a.jpg"}
            | {"obj.data": "classes = 2\nvalid = data/valid.txt\nnames = data/obj.names\nbackup = backup/"},
            ("val",),
        ),
        ({"JPEGImages/a.jpg": None, "labels/a.txt": ROW, "voc.names": "bolt\r\nnut\r\n\r\n"}, ()),
        ({"photos/a.JPG": None, "txt/a.txt": ROW, "txt/classes.txt": "\ufeffbolt \nnut", "README.txt": "Our set"}, ()),
    ],
)
def test_layouts(tmp_path, files, tags):
    reading = read("yolo", write_set(tmp_path, files))
    loaded = only(reading)
    assert (reading.classes, loaded.objects.labels, loaded.tags) == (["bolt", "nut"], ("nut",), tags)
    assert loaded.objects.boxes_xyxy[0] == pytest.approx(BOX)


@pytest.mark.parametrize("inner", ["data.yaml", "train", "train/images", "train/labels"])
def test_any_part_of_a_set_can_be_named(tmp_path, inner):
    write_set(tmp_path, {**SPLIT, "data.yaml": NAMES + "train: train/images"})
    assert only(read("yolo", tmp_path / inner)).objects.labels == ("nut",)


def test_names_that_look_like_other_things_stay_text(tmp_path):
    files = {**SPLIT, "data.yaml": "names: [no, on, 010, 1e3, null]\ntrain: train/images"}
    assert read("yolo", write_set(tmp_path, files)).classes == ["no", "on", "010", "1e3", "null"]


def test_with_no_class_file_classes_are_numbers(tmp_path):
    assert only(read("yolo", write_set(tmp_path, SPLIT))).objects.labels == ("1",)


def test_two_sets_in_one_folder_keep_their_own_names(tmp_path):
    write_set(tmp_path / "a", {**SPLIT, "data.yaml": NAMES + "train: train/images"})
    write_set(tmp_path / "b", {**SPLIT, "data.yaml": "names: [nut, bolt]\ntrain: train/images"})
    assert [s.objects.labels for s in by_name(read("yolo", tmp_path)).values()] == [("nut",), ("bolt",)]


@pytest.mark.parametrize(
    "rows",
    [
        "1.0 0.5 0.5 0.2 0.25",
        "\ufeff1\t0.5\t0.5\t0.2\t0.25\r\n\r\n",
        "\n 1  0,5 0,5 0,2 0,25 ",
        "1 5e-1 .5 2E-01 0.25 0.9",
        "1 0.5 0.5 -0.2 -0.25",
        "1 0.5 0.5 0.2 0.25 17",
        "1 0.5 0.5 0.2 0.25 17.0",
        "1 0.5 0.5 0.2 0.25 -1",
        "1 0.5 0.5 0.2 0.25 0.9 17",
        "1 0.5 0.5 0.2 0.25 0.9 1",
        "1 0.4 0.375 0.6 0.375 0.6 0.625 17",
    ],
)
def test_rows_as_people_save_them(tmp_path, rows):
    assert only(one_file(tmp_path, rows)).objects.boxes_xyxy[0] == pytest.approx(BOX)


def test_boxes_and_outlines_mix_and_are_clipped(tmp_path):
    reading = one_file(tmp_path, "0 0.95 0.5 0.2 0.25\n1 0.1 0.1 0.5 0.1 0.3 0.5\n")
    objects = only(reading).objects
    assert (objects.boxes_xyxy[0, 2], [len(outline) for outline in objects.outlines]) == (100, [0, 1])
    assert [(problem.line, problem.message) for problem in reading.problems] == [(1, "clipped to the image")]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1 50 40 20 20", "pixel coordinates"),
        ("1 nan 0.5 0.2 0.2", "not a number"),
        ("-1 0.5 0.5 0.2 0.2", "class -1"),
        ("0.5 0.5 0.5 0.2 0.2", "class 0.5"),
        ("2 0.5 0.5 0.2 0.2", "class 2 is unknown"),
        ("1 0.5 0.5 0.2", "4 fields"),
        ("1 0.5 0.5 0.2 0.2 1.5", "neither a confidence"),
        ("1 0.1 0.1 0.5 0.1 0.3 0.5 0.4", "kpt_shape"),
        ("nut 0.5 0.5 0.2 0.2", "expected numbers"),
        ("1,0.5,0.5,0.2,0.2", "expected numbers"),
    ],
)
def test_a_bad_row_rejects_the_file_and_its_image(tmp_path, row, cause):
    write_set(tmp_path, {**SPLIT, "train/labels/a.txt": ROW + row, "data.yaml": NAMES + "train: train/images"})
    reading = read("yolo", tmp_path)
    ((file, line, message),) = rejections(reading)
    assert (file, line, reading.entries) == ("a.txt", 2, [])
    assert cause in message


@pytest.mark.parametrize(
    ("described", "option", "labelled"),
    [(True, None, True), (False, None, False), (True, "unlabelled", False), (False, "empty", True)],
)
def test_what_a_missing_txt_means(tmp_path, described, option, labelled):
    files = {**SPLIT, "train/images/b.jpg": None} | ({"data.yaml": NAMES + "train: train/images"} if described else {})
    reading = read("yolo", write_set(tmp_path, files), missing_labels=option)
    assert by_name(reading)["train/images/b.jpg"].is_labelled == labelled
    assert any("--missing-labels" in note for note in reading.notes)


def test_a_split_without_any_labels_is_not_background(tmp_path):
    files = {**SPLIT, "test/images/b.jpg": None, "data.yaml": NAMES + "train: train/images\ntest: test/images"}
    assert not by_name(read("yolo", write_set(tmp_path, files)))["test/images/b.jpg"].is_labelled


def test_labels_without_an_image_are_named(tmp_path):
    assert rejections(read("yolo", write_set(tmp_path, {**SPLIT, "train/labels/b.txt": ROW})))[0][0] == "b.txt"


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"data.yaml": "names: [bolt, nut\ntrain: x"}, "data.yaml, line 2"),
        ({"data.yaml": NAMES + "nc: 3"}, "`nc` is 3"),
        ({"data.yaml": ALIASES + NAMES + "train: *l9"}, "`train` must be a path"),
        ({"data.yaml": ALIASES + "names: *l9"}, "class name is missing"),
        ({"data.yaml": ALIASES + "nc: *l9\npath: *l9\nkpt_shape: *l9\n" + NAMES}, "`kpt_shape`"),
        ({"data.yaml": "names: {99999999999: nut}"}, "too large"),
        ({"data.yaml": ""}, "no `names` key"),
        ({"classes.txt": "bolt\n\nnut"}, "classes.txt, line 2"),
        ({"a.yaml": NAMES, "b.yaml": "names: [nut, bolt]"}, "name the classes differently"),
    ],
)
def test_doubtful_class_names_stop_the_import(tmp_path, files, cause):
    with pytest.raises(MdataError, match=cause):
        read("yolo", write_set(tmp_path, SPLIT | files))


def test_a_class_file_in_the_windows_code_page(tmp_path):
    write_text(write_set(tmp_path, SPLIT) / "classes.txt", "锚杆\n角铁", "gbk")
    with pytest.raises(MdataError, match=r"mdata import yolo \S+ --encoding gb18030"):
        read("yolo", tmp_path)
    assert only(read("yolo", tmp_path, encoding="gb18030")).objects.labels == ("角铁",)


@pytest.mark.parametrize(
    ("kpt_shape", "keypoints", "labelled"),
    [("[2, 2]", ".1 .3 .2 .4", 2), ("[17, 3]", ".1 .3 2 " + "0 0 0 " * 16, 1)],
)
def test_keypoints_follow_a_box(tmp_path, kpt_shape, keypoints, labelled):
    write_image(tmp_path / "a.jpg", size=(200, 100))
    files = {"a.txt": f"0 .15 .35 .2 .3 {keypoints}", "data.yaml": f"{NAMES}kpt_shape: {kpt_shape}"}
    sample = only(read("yolo", write_set(tmp_path, files)))
    assert (sample.objects.boxes_xyxy[0], sample.objects.outlines) == (pytest.approx([10, 20, 50, 50]), ((),))
    assert sample.marks[0].points.tolist() == [[20, 30], [40, 40]][:labelled]


@pytest.mark.parametrize("format_name", ["dota", "yolo"])
def test_dotas_turned_boxes_are_outlines(tmp_path, format_name):
    rows = "imagesource:drone\ngsd:0.1\n20 10 30 20 20 30 10 20 haul truck 0\n50 50 60 50 60 60.5 50 60.5 rock 1\n"
    objects = only(read(format_name, write_set(tmp_path, {"images/a.png": None, "labelTxt/a.txt": rows}))).objects
    assert (objects.labels, objects.ignore.tolist()) == (("haul truck", "rock"), [False, True])
    assert areas_px2(objects).tolist() == [200, 105]


def test_an_image_in_two_splits_has_both_tags(tmp_path):
    files = {**SPLIT, "train/images/b.jpg": None, "data.yaml": NAMES + "train: train/images\nval: train/images"}
    assert [entry.sample.tags for entry in read("yolo", write_set(tmp_path, files)).entries] == [("train", "val")] * 2


@pytest.mark.parametrize("description", [{}, {"data.yaml": "names: {1: nut, 4: pin}"}])
def test_ids_survive_a_round_trip(project, tmp_path, description):
    rows = {"a": "1 0.110000 0.500000 0.200000 0.250000\n", "b": "4 0.500000 0.500000 0.200000 0.250000\n"}
    for number, (stem, row) in enumerate(rows.items()):
        write_image(tmp_path / stem / f"{stem}.jpg", size=(100, 80 + number))
        project.import_("yolo", write_set(tmp_path / stem, {f"{stem}.txt": row} | description))
    project.export("yolo", tmp_path / "out")
    assert {stem: (tmp_path / f"out/labels/train/{stem}.txt").read_text(encoding="utf-8") for stem in rows} == rows
    assert "val" not in yaml.safe_load((tmp_path / "out/data.yaml").read_bytes())


def test_an_ignore_region_is_painted_in_the_export_alone(project, tmp_path):
    photo = write_image(tmp_path / "set/a.png", np.zeros((80, 100, 3), np.uint8))
    shapes = [shape("__ignore__", [(10, 10), (50, 50)], "rectangle"), shape("rock", [(40, 40), (60, 60)], "rectangle")]
    write_labelme(tmp_path / "set/a.json", shapes, image=False)
    project.import_("labelme", tmp_path / "set")
    assert any("painted grey" in note for note in project.export("yolo", tmp_path / "out", link=True).notes)
    painted = load_image(tmp_path / "out/images/train/a.png")[..., 0]
    assert ((painted == 114).sum(), painted[45, 45], load_image(photo).max()) == (1500, 0, 0)


def test_keypoints_with_no_kpt_shape_ask_for_it(tmp_path):
    write_image(tmp_path / "a.jpg"), write_text(tmp_path / "a.txt", "0 .15 .35 .2 .3 .1 .3 2 .2 .4 0")
    assert "`kpt_shape`" in rejections(read("yolo", tmp_path))[0][2]
