import cv2
import numpy as np
import pytest
from PIL import Image

from making import by_name, exif, only, read, rejections, shape, texture, write_image, write_labelme, write_text
from mdata.core.errors import MdataError
from mdata.core.geometry import areas_px2

VOC = np.zeros((256, 3), np.uint8)
VOC[[1, 2, 255]] = (128, 0, 0), (0, 128, 0), (224, 224, 192)


def bands(*values, dtype=np.uint8):
    """A 10x20 patch for each value, touching the next; a 0 leaves a gap."""
    mask = np.zeros((80, 100), dtype)
    mask[10:30, : 10 * len(values)] = np.repeat(values, 10)
    return mask


def write_mask(path, values, palette=None):
    image = Image.fromarray(values)
    if palette is not None:
        image.putpalette(np.array(palette, np.uint8).tobytes())
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)


def write_set(folder, masks, suffix=".png"):
    for number, mask in enumerate(masks):
        write_image(folder / f"images/{number}.jpg")
        write_mask(folder / f"masks/{number}{suffix}", *(mask if isinstance(mask, tuple) else (mask,)))
    return folder


def labels(folder, **options):
    reading = read("masks", folder, **options)
    assert rejections(reading) == []
    return [list(entry.sample.objects.labels) for entry in reading.entries]


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_grey_palette_and_rgb_masks_agree(tmp_path, suffix):
    mask = bands(1, 2, 0, 2)
    with_alpha = np.dstack([VOC[mask] | 7 * (mask == 0)[..., None].astype(np.uint8), 255 * (mask > 0).astype(np.uint8)])
    reading = read("masks", write_set(tmp_path, [mask, (mask, VOC), VOC[mask], with_alpha], suffix))
    for entry in reading.entries:
        assert entry.sample.objects.labels == ("1", "2", "2")
        assert entry.sample.objects.boxes_xyxy.tolist() == [[0, 10, 10, 30], [10, 10, 20, 30], [30, 10, 40, 30]]
    assert (len(reading.entries), reading.classes) == (4, ["1", "2"])


def test_palettes_that_differ_go_by_their_colours(tmp_path):
    red, blue, black = (255, 0, 0), (0, 0, 255), (0, 0, 0)
    masks = [(bands(1), [black, red]), (bands(1), [black, blue]), (1 - bands(1), [red, black])]
    assert labels(write_set(tmp_path, masks)) == [["#ff0000"], ["#0000ff"], ["#ff0000"]]


def test_black_and_white_masks_have_one_class(tmp_path):
    masks = [bands(255), bands(1), bands(1) > 0, np.dstack([bands(255)] * 3), bands(0)]
    assert labels(write_set(tmp_path, masks)) == [["1"]] * 4 + [[]]
    write_text(tmp_path / "classes.txt", "crack")
    assert labels(tmp_path) == [["crack"]] * 4 + [[]]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("classes.txt", "coal\ngangue"),
        ("class_names.txt", "_background_\r\ncoal\r\ngangue\r\n"),
        ("labels.txt", "__ignore__\n_background_\ncoal\ngangue"),
        ("classes.txt", "background 0\ncoal 1\ngangue 2"),
        ("labelmap.txt", "# label:color_rgb:parts:actions\nbackground:0,0,0::\ngangue:0,128,0::\ncoal:128,0,0::"),
        ("_classes.csv", "Pixel Value, Class\n0, background\n1, coal\n2, gangue"),
        ("class_dict.csv", 'name;r;g;b\n"coal";128;0;0\n"gangue";0;128;0'),
        ("class_dict.csv", "Masks of the belt\n\nb,g,r,name,note\n0,0,128,coal,dull\n,,,,\n0,128.0,0,gangue"),
        ("_classes.csv", "Class,Pixel Value,Checked\nBackground.,0,yes\ncoal,1,yes\ngangue,2,no"),
        ("classes.csv", 'class,name,color\n1,coal,#800000\n2,gangue,"(0, 128, 0)"'),
        ("classes.txt", "像素值\t类别\n0\t背景\n1\tcoal\n2\tgangue"),
        ("label_colors.txt", "128 0 0\tcoal\n0 128 0\tgangue\n0 0 0\tVoid"),
        ("id2label.json", '{"0": "background", "1": "coal\\n", "2": "gangue"}'),
    ],
)
def test_class_files(tmp_path, name, text):
    write_text(write_set(tmp_path, [(bands(1, 2), VOC), VOC[bands(2)]]) / name, text)
    assert labels(tmp_path) == labels(tmp_path / "masks") == [["coal", "gangue"], ["gangue"]]


@pytest.mark.parametrize(
    "names", [["void", "background"], ["#c80a0a", "rock, large"], ["2", "1"], ["mesh 10 20 30", "b"]]
)
def test_any_class_names_survive_an_export(project, tmp_path, names):
    write_labelme(tmp_path / "set/a.json", [shape(names[0]), shape(names[1], [(50, 50), (70, 50), (60, 70)])])
    project.import_("labelme", tmp_path / "set")
    project.export("masks", tmp_path / "out")
    assert sorted(labels(tmp_path / "out")[0]) == sorted(names)


def test_a_name_may_start_with_a_number(tmp_path):
    write_text(write_set(tmp_path, [VOC[bands(1, 2)]]) / "classes.txt", "50 mm coal 128 0 0\ngangue 0 128 0")
    assert labels(tmp_path) == [["50 mm coal", "gangue"]]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("classes.txt", "belt\ncoal\ngangue", "may be the masks' 0 or their 1"),
        ("classes.txt", "1 coal\ngangue", "not all alike"),
        ("classes.csv", "1,coal,yes\n2,gangue,no", "not all alike"),
        ("classes.csv", "name,r,g,b\ncoal,about 128,0,0\ngangue,0,128,0", "coal has 'about 128'"),
        ("classes.csv", "name,r,g,b\ncoal,128,0,0\ngangue,0,300,0", "from 0 to 255"),
        ("classes.csv", "id,value,name\n0,1,coal\n1,2,gangue", "both `id` and `value`"),
        ("classes.csv", "id,name\n1,\n2,gangue", "the row with 1 has no name"),
        ("id2label.json", '{"1": null, "2": "gangue"}', "expected names with their values"),
    ],
)
def test_a_doubtful_class_file_stops_the_import(tmp_path, name, text, cause):
    write_text(write_set(tmp_path, [bands(1, 2)]) / name, text)
    with pytest.raises(MdataError, match=cause):
        read("masks", tmp_path)


def test_255_is_void_among_numbers_and_a_class_among_greys(tmp_path):
    outlined = bands(0, 0, 0, 0, 2)
    outlined[8:32, 38:52][outlined[8:32, 38:52] == 0] = 255
    assert labels(write_set(tmp_path / "numbers", [bands(1, 255), outlined])) == [["1", "__ignore__"], ["2"]]
    assert labels(write_set(tmp_path / "greys", [bands(128, 255)])) == [["128", "255"]]


@pytest.mark.parametrize(
    "masks",
    [
        [bands(300, 7, dtype=np.uint16)],
        [bands(*range(1, 10))],
        [bands(1, 2, 3), bands(1, 2)],
        [(np.arange(10, dtype=np.uint8)[:, None] * np.uint8([3, 25, 11]))[bands(*range(10))]],
    ],
)
def test_instances_that_touch_stay_apart(tmp_path, masks):
    counts = [len(np.unique(mask.reshape(8000, -1), axis=0)) - 1 for mask in masks]
    assert labels(write_set(tmp_path, masks)) == [["object"] * count for count in counts]
    assert len({*labels(tmp_path, mask_values="classes")[0]}) == counts[0]


def test_an_instance_takes_its_class_from_the_class_mask(tmp_path):
    write_image(tmp_path / "JPEGImages/a.jpg"), write_text(tmp_path / "ImageSets/Segmentation/val.txt", "a")
    write_mask(tmp_path / "SegmentationClass/a.png", bands(2, 2, 1, 2, 0, 1), VOC)
    write_mask(tmp_path / "SegmentationObject/a.png", bands(1, 2, 3, 1), VOC)
    write_image(tmp_path / "SegmentationClassVisualization/a.jpg")
    sample = only(read("masks", tmp_path))
    assert (sample.objects.labels, sample.tags) == (("2", "2", "1", "1"), ("val",))
    assert areas_px2(sample.objects).tolist() == [400, 200, 200, 200]


def test_a_folder_for_each_class(tmp_path):
    write_image(tmp_path / "images/a.jpg")
    write_mask(tmp_path / "masks/coal/a.png", bands(255)), write_mask(tmp_path / "masks/gangue/a.png", bands(0, 255))
    assert labels(tmp_path) == [["coal", "gangue"]]


@pytest.mark.parametrize(
    ("photo", "mask"),
    [
        ("a.jpg", "a.png"),
        ("a.png", "a_mask.png"),
        ("image_7.png", "mask_7.png"),
        ("img/image_7.png", "gt/mask_7.png"),
        ("img_dir/val/a.jpg", "ann_dir/val/a.png"),
        ("train_images/a.png", "train_masks/a.tif"),
        ("PNGImages/a.png", "PedMasks/a_mask.png"),
        ("images/a.png", "drawn/a.png"),
        ("images/a.jpg", "masks/a.jpg"),
        ("train/01TP_1.png", "train_labels/01TP_1_L.png"),
        ("leftImg8bit/val/u_1_leftImg8bit.png", "gtFine/val/u_1_gtFine_labelIds.png"),
        ("test/crack/0.png", "ground_truth/crack/0_mask.png"),
        ("a_img.tif", "a_masks.tif"),
        ("a.tif", "a_cp_masks.png"),
        ("7/image.png", "7/mask.png"),
        ("x7/images/x7.png", "x7/masks/0c3f.png"),
        ("原图/煤.bmp", "标签/煤.bmp"),
    ],
)
def test_layouts(tmp_path, photo, mask):
    write_image(tmp_path / photo), write_mask(tmp_path / mask, bands(255))
    sample = only(read("masks", tmp_path))
    assert (sample.name, sample.objects.boxes_xyxy.tolist()) == (photo, [[0, 10, 10, 30]])


@pytest.mark.parametrize(
    ("masks", "options", "expected"),
    [
        ({"0_Coal": bands(255, 0, 255), "0_gangue": bands(0, 255)}, {}, ["Coal", "Coal", "gangue"]),
        ({"0_1": bands(255), "0_2": bands(0, 255)}, {}, ["object", "object"]),
        ({"0_1": bands(255), "0_2": bands(0, 255)}, {"mask_values": "classes"}, ["1", "2"]),
        ({"0_1": bands(255, 0, 255), "0_2": bands(0, 255)}, {}, ["1", "1", "2"]),
        ({"0": bands(1, 2), "0_color": bands(1, 2)[..., None] * np.uint8([90, 20, 5])}, {}, ["1", "2"]),
    ],
)
def test_several_files_for_a_photo(tmp_path, masks, options, expected):
    write_image(tmp_path / "images/0.jpg")
    for stem, values in masks.items():
        write_mask(tmp_path / f"masks/{stem}.png", values)
    assert labels(tmp_path, **options) == [expected]
    assert list(by_name(read("images", tmp_path))) == ["images/0.jpg"]


@pytest.mark.parametrize(
    ("photos", "masks"),
    [
        (["images/7.jpg", "images/8.jpg"], ["masks/7_2.png", "masks/8.png"]),
        (["b/image.png"], ["a/mask.png", "b/mask.png"]),
        (["b/images/b.png"], ["a/masks/0c3f.png", "b/masks/77e1.png"]),
    ],
)
def test_a_mask_whose_photo_is_gone_takes_no_other(tmp_path, photos, masks):
    for photo in photos:
        write_image(tmp_path / photo)
    for mask in masks:
        write_mask(tmp_path / mask, bands(255))
    reading = read("masks", tmp_path)
    assert [problem.file for problem in reading.problems if problem.rejected] == [tmp_path / masks[0]]
    assert [entry.label_file for entry in reading.entries if entry.label_file] == [tmp_path / masks[1]]


def test_white_is_the_background_of_colours_only_where_there_is_no_black(tmp_path):
    colours = np.uint8([[255, 255, 255], [200, 10, 10], [0, 0, 0]])
    assert labels(write_set(tmp_path / "white", [colours[bands(1)]])) == [["#c80a0a"]]
    assert labels(write_set(tmp_path / "black", [colours[bands(1, 2)]])) == [["#c80a0a", "#ffffff"]]


def test_a_mask_of_the_stored_pixels_is_turned_with_its_photo(tmp_path):
    write_image(write_set(tmp_path, [bands(1)]) / "images/0.jpg", exif=exif(6))
    assert only(read("masks", tmp_path)).objects.boxes_xyxy.tolist() == [[50, 0, 70, 10]]


def test_soft_edges_of_one_class_are_made_sharp(tmp_path):
    disc = cv2.circle(np.zeros((80, 100), np.uint8), (50, 40), 20, 255, -1)
    objects = only(read("masks", write_set(tmp_path, [cv2.GaussianBlur(disc, (5, 5), 1)]))).objects
    assert areas_px2(objects).tolist() == pytest.approx([np.count_nonzero(disc)], rel=0.01)


@pytest.mark.parametrize(
    ("mask", "cause"),
    [
        (bands(3), "the value 3, which"),
        (bands(1)[:40], "100x40, but its photo is 100x80"),
        (texture(0, 100, 80), "blurred edges"),
        (cv2.GaussianBlur(VOC[bands(1, 2)], (9, 9), 2), "blurred edges"),
        (bands(0.5, dtype=np.float32), "whole numbers"),
    ],
)
def test_a_bad_mask_is_left_out_with_its_photo(tmp_path, mask, cause):
    write_text(write_set(tmp_path, [mask, bands(1, 2)], ".tif") / "classes.txt", "coal\ngangue")
    write_image(tmp_path / "images/new.jpg"), write_mask(tmp_path / "masks/lost.png", bands(1))
    reading = read("masks", tmp_path)
    messages = {file: message for file, _, message in rejections(reading)}
    assert cause in messages["0.tif"] and "no photo" in messages["lost.png"]
    states = {name: sample.is_labelled for name, sample in by_name(reading).items()}
    assert states == {"images/1.jpg": True, "images/new.jpg": False}


def test_outlines_with_too_many_points_are_simplified(tmp_path):
    tile = cv2.circle(np.zeros((50, 50), np.uint8), (25, 25), 22, 255, -1)
    (
        write_image(tmp_path / "a.jpg", np.tile(tile, (40, 40))),
        write_mask(tmp_path / "a_mask.png", np.tile(tile, (40, 40))),
    )
    objects = only(read("masks", tmp_path)).objects
    assert areas_px2(objects) == pytest.approx([np.count_nonzero(tile)] * 1600, rel=0.02)


@pytest.mark.parametrize(
    "stored",
    [
        lambda mask: mask,
        lambda mask: mask > 0,
        lambda mask: np.dstack([mask] * 3),
        lambda mask: (1 - mask // 255, [(255, 255, 255), (0, 0, 0)]),
    ],
)
def test_black_on_white_has_black_as_the_object(tmp_path, stored):
    crack = np.full((80, 100), 255, np.uint8)
    crack[40:42] = 0
    write_set(tmp_path, [stored(mask) for mask in (255 - bands(0, 255, 0, 255), crack, 255 - bands(0))])
    boxes = [entry.sample.objects.boxes_xyxy.tolist() for entry in read("masks", tmp_path).entries]
    assert boxes == [[[10, 10, 20, 30], [30, 10, 40, 30]], [[0, 40, 100, 42]], []]
    write_text(tmp_path / "classes.txt", "crack")
    assert labels(tmp_path) == [["crack"] * 2, ["crack"], []]
    write_text(tmp_path / "classes.txt", "background\nslab")
    assert labels(tmp_path) == [["slab"], ["slab"] * 2, ["slab"]]


def test_white_rocks_that_black_lines_part_stay_the_objects(tmp_path):
    rocks = np.full((80, 100), 255, np.uint8)
    rocks[40], rocks[:, [30, 60]] = 0, 0
    assert labels(write_set(tmp_path, [rocks])) == [["1"] * 6]


def test_a_white_object_that_fills_all_but_a_corner_stays_the_object(tmp_path):
    close_up = np.full((80, 100), 255, np.uint8)
    close_up[:15, :15] = 0
    assert areas_px2(only(read("masks", write_set(tmp_path, [close_up]))).objects).tolist() == [8000 - 225]


def test_greys_on_white_have_white_as_the_background(tmp_path):
    assert labels(write_set(tmp_path, [255 - bands(0, 155, 55)])) == [["100", "200"]]


@pytest.mark.parametrize(
    ("table", "classes"),
    [
        ("name,r,g,b\ncoal,128,0,0\ngangue,0,128,0\nTotal,128,128,0", ["coal", "gangue"]),
        ("name,r,g,b,pixels\ncoal,128,0,0,5\ngangue,0,128,0,7\n合计,,,,12", ["coal", "gangue"]),
        ("id,name,pixels\n1,coal,5\n2,gangue,7\nTotal,,12", ["coal", "gangue"]),
        ("id,name\n1,price\n2,total", ["price", "total"]),
    ],
)
def test_a_tables_sum_is_no_class(tmp_path, table, classes):
    write_text(write_set(tmp_path, [(bands(1, 2), VOC)]) / "class_dict.csv", table)
    assert read("masks", tmp_path).classes == classes


def test_the_folders_of_labelme_export_json(tmp_path):
    for number in (1, 2):
        write_image(tmp_path / f"{number}_json/img.png"), write_image(tmp_path / f"{number}_json/label_viz.png")
        write_mask(tmp_path / f"{number}_json/label.png", bands(number), VOC)
        write_text(tmp_path / f"{number}_json/label_names.txt", "_background_\ncoal\ngangue")
    assert labels(tmp_path) == [["coal"], ["gangue"]]
