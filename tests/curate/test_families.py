from collections import Counter
from dataclasses import replace
from itertools import combinations, islice

import cv2
import numpy as np
import pytest

from making import numbered, read, sample, texture, write_image
from mdata.augment.effects import spoil
from mdata.augment.geometry import Placement
from mdata.converters.video import read_frames
from mdata.core.images import read_header
from mdata.core.objects import Shape
from mdata.core.progress import SILENT
from mdata.curate import likeness as likeness_module
from mdata.curate.families import find_families
from mdata.curate.likeness import open_likeness


def families(samples, folder):
    with open_likeness([replace(s, number=n) for n, s in enumerate(samples, 1)], folder / "cache", SILENT) as likeness:
        return find_families(likeness)


def stored(folder, pictures, shapes=None, **options):
    return [
        sample(
            f"{n}.jpg",
            shapes[n] if shapes else None,
            pixels.shape[1::-1],
            write_image(folder / f"{n}.jpg", pixels, **options),
        )
        for n, pixels in enumerate(pictures)
    ]


def turned_and_cropped(pixels):
    """As Roboflow does it: the frame stays, and gains black bars."""
    rows, columns, _ = pixels.shape
    return cv2.warpAffine(pixels, cv2.getRotationMatrix2D((columns / 2, rows / 2), 90, 1), (columns, rows))


COPIES = {
    "exact": lambda pixels: pixels,
    "resized": lambda pixels: cv2.resize(pixels, None, fx=0.45, fy=0.45, interpolation=cv2.INTER_AREA),
    "stretched": lambda pixels: cv2.resize(pixels, (416, 416), interpolation=cv2.INTER_AREA),
    "mirrored": lambda pixels: pixels[:, ::-1],
    "quarter turn": np.rot90,
    "turned and cropped": turned_and_cropped,
    "free turn": Placement(480, 360, 31, mirror=True).pixels,
    "cropped": lambda pixels: pixels[50:330, 90:460],
    "brightened": lambda pixels: spoil(pixels, {"brightness": 0.5}, 1),
    "noisy": lambda pixels: spoil(pixels, {"noise": 1}, 0),
    "dusty and dim": lambda pixels: spoil(pixels, {"dust": 0.5, "low-light": 0.5}, 0),
}


@pytest.mark.parametrize("kind", COPIES)
def test_a_copy_is_found_by_content_alone(tmp_path, kind):
    pictures = [cv2.resize(texture(seed, 240, 180), (480, 360)) for seed in range(5)]
    names = families(
        stored(tmp_path, [*pictures, np.ascontiguousarray(COPIES[kind](pictures[2]))], quality=60), tmp_path
    ).names
    assert names[5] == names[2]
    assert len(set(names)) == 5


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("side", [14, 50])
def test_a_fixed_camera_with_other_objects_makes_no_family(tmp_path, labelled, side):
    rng, pictures, shapes = np.random.default_rng(0), [], []
    for x, y in rng.integers(30, (560, 400), (30, 2)).tolist():
        pixels = cv2.resize(texture(0, 160, 120), (640, 480)) // 2 + rng.integers(0, 9, (480, 640, 1), dtype=np.uint8)
        pixels[y : y + side, x : x + side] = 200
        pictures.append(pixels)
        shapes.append([Shape("nut", (x, y, x + side, y + side))])
    pictures.append(pictures[0][:, ::-1].copy())
    shapes.append([Shape("nut", Placement(640, 480, mirror=True).boxes(np.array([shapes[0][0].box_xyxy]))[0])])
    names = families(stored(tmp_path, pictures, shapes if labelled else None), tmp_path).names
    assert names[-1] == names[0]
    # Equal squares that nearly touch cannot be told from one that has moved. All others must stay alone.
    corners = np.array([nut.box_xyxy[:2] for (nut,) in shapes[:-1]])
    apart = (np.abs(corners[:, None] - corners).max(axis=2) < side + 15).sum(axis=1) == 1
    assert apart.any() and all(names[:-1].count(names[row]) == 1 for row in np.flatnonzero(apart))
    assert len(set(names)) >= 0.8 * 30


def test_a_long_pan_is_cut_into_stretches_whose_neighbours_are_known(tmp_path):
    strip = texture(0, 2400, 150)
    samples = stored(tmp_path, [strip[:, x : x + 200].copy() for x in range(0, 2200, 25)], quality=90)
    found = families(samples, tmp_path)
    assert 8 <= len(set(found.names)) <= 30
    crossing = {
        (a.id, b.id) for a, b, x, y in zip(samples, samples[1:], found.names, found.names[1:], strict=False) if x != y
    }
    assert crossing <= set(found.neighbours)


def test_many_copies_of_few_pictures_are_not_cut(tmp_path):
    pictures = [
        spoil(Placement(240, 180, 7 * n).pixels(texture(n % 2, 240, 180)), {"noise": 0.3}, n) for n in range(40)
    ]
    assert sorted(Counter(families(stored(tmp_path, pictures), tmp_path).names).values()) == [20, 20]


def test_names_and_clips_link_what_pixels_do_not(tmp_path):
    samples = stored(tmp_path, [texture(seed) for seed in range(8)])
    for row, name in enumerate(["a_jpg.rf.0f.jpg", "a_jpg.rf.1e.jpg", "b_jpg.rf.0f.jpg", "c.png", "c_aug0123abcd.jpg"]):
        samples[row] = replace(samples[row], name=name)
    samples[5:] = [
        replace(s, clip="belt.mp4", time_s=time_s) for s, time_s in zip(samples[5:], (0, 4, 60), strict=True)
    ]
    assert families(samples, tmp_path).names == [f"family-{n}" for n in (1, 1, 3, 4, 4, 6, 6, 8)]


def test_the_cache_spares_all_work_until_an_image_changes(tmp_path, monkeypatch):
    samples = stored(tmp_path, [texture(0), texture(0)[::-1].copy(), texture(1)])
    first = families(samples, tmp_path)
    with monkeypatch.context() as patch:
        for name in ("encoded_fingerprint", "compare", "pairs_by_keypoints"):
            patch.setattr(likeness_module, name, None)
        assert families(samples, tmp_path) == first
    write_image(samples[2].path, texture(0))
    assert len(set(families(samples, tmp_path).names)) == 1


def test_a_moved_image_is_not_decoded_again_and_a_replaced_one_is_named(tmp_path, monkeypatch):
    samples = [replace(s, content=read_header(s.path).content) for s in stored(tmp_path, [texture(0), texture(1)])]
    families(samples, tmp_path)
    samples[0] = replace(samples[0], path=samples[0].path.rename(tmp_path / "moved.jpg"))
    write_image(samples[1].path, texture(2))
    monkeypatch.setattr(likeness_module, "encoded_fingerprint", None)
    with open_likeness(samples, tmp_path / "cache", SILENT) as likeness:
        assert list(likeness.digests) == [0]
        assert "has changed since it was imported" in likeness.unreadable[1].cause


def test_sorting_in_parts_finds_the_same_candidates(tmp_path, monkeypatch):
    strip = texture(0, 900, 150)
    samples = stored(tmp_path, [strip[:, x : x + 200].copy() for x in range(0, 701, 140)], quality=90)
    monkeypatch.setattr("mdata.curate.candidates._PART", 500)
    with open_likeness(samples, tmp_path, SILENT) as likeness:
        assert sorted(likeness.candidates) == [(row, row + 1) for row in range(5)]


def test_worker_processes_find_what_threads_do(tmp_path, monkeypatch):
    samples = stored(tmp_path, [texture(0), texture(1), texture(0)[::-1].copy(), texture(2)])
    samples[3].path.write_bytes(b"damaged")
    monkeypatch.setattr(likeness_module, "_MANY_IMAGES", 2)
    with open_likeness(samples, tmp_path / "cache", SILENT) as likeness:
        assert [pair for pair, _ in likeness.related(likeness.candidates)] == [(0, 2)]
        assert likeness.unreadable[3].path == samples[3].path


@pytest.mark.parametrize("case", ["tiles", "crop", "mosaic"])
def test_parts_of_a_photo_are_linked(tmp_path, case):
    photos = [texture(seed, 640, 480) for seed in range(8)]
    photos = [cv2.resize(photo[:240, :320], (640, 480), interpolation=cv2.INTER_CUBIC) for photo in photos]
    quarters = [cv2.resize(photo, (320, 320), interpolation=cv2.INTER_AREA) for photo in photos[:4]]
    pictures, family = {
        "tiles": ([photos[0][:, :355], photos[0][:, 284:639], *photos[1:]], 2),
        "crop": ([photos[0][200:368, 100:324], *photos], 2),
        "mosaic": ([np.vstack([np.hstack(quarters[:2]), np.hstack(quarters[2:])]), *photos], 5),
    }[case]
    names = families(stored(tmp_path, list(map(np.ascontiguousarray, pictures)), quality=85), tmp_path).names
    assert names == ["family-1"] * family + [f"family-{n}" for n in range(family + 1, 10)]


def test_a_cut_video_remembers_every_look_alike(samples, tmp_path):
    frames = islice(read_frames(next((samples / "people-video").glob("*.mp4")), 5), 30, 60)
    numbered_frames = stored(tmp_path, [pixels for _, pixels in frames], quality=90)
    with open_likeness([replace(s, number=n) for n, s in enumerate(numbered_frames)], tmp_path, SILENT) as likeness:
        found = find_families(likeness)
        alike = likeness.related(list(combinations(range(30), 2)))
        parted = {
            (numbered_frames[a].id, numbered_frames[b].id) for (a, b), _ in alike if found.names[a] != found.names[b]
        }
    assert parted and parted <= set(found.neighbours)


def test_numbered_frames_are_neighbours_also_where_something_moved_quickly(tmp_path):
    pictures = []
    for number in range(24):
        pixels = texture(0, 320, 240) + np.random.default_rng(number).integers(0, 3, (240, 320, 1), dtype=np.uint8)
        if number == 10:
            pixels[60:160, 100:160] = 20
        pictures.append(pixels)
    samples = stored(tmp_path, pictures, quality=90)
    found = families(samples, tmp_path)
    assert sorted(Counter(found.names).values()) == [1, 23]
    assert {id_ for pair in found.neighbours for id_ in pair} == {sample.id for sample in samples[7:14]}


def test_the_real_bolts_with_their_names_taken_away(samples, tmp_path):
    bolts = numbered(read("yolo", samples / "bolts-yolo"))
    bolts = [bolts[row] for row in np.random.default_rng(0).permutation(len(bolts))]
    sources = [s.file_name.partition(".rf.")[0] for s in bolts]
    names = families([replace(s, name=f"{n}.jpg") for n, s in enumerate(bolts)], tmp_path).names
    together = [names[a] == names[b] for a, b in combinations(range(len(bolts)), 2) if sources[a] == sources[b]]
    assert np.mean(together) >= 0.98
    assert len(set(names)) == len(set(sources)) == 40


@pytest.mark.parametrize("labelled", [True, False])
def test_frames_of_someone_walking_past_are_neighbours(tmp_path, labelled):
    pictures, shapes = [], []
    for step, x in enumerate([60, 72, 84, 96, 400]):
        pixels = cv2.resize(texture(0), (640, 480)) // 3 + 140
        pixels[100:260, x : x + 90] = texture(step + 1, 90, 160) // 4  # clothes that fold anew with each stride
        cv2.line(pixels, (x + 45, 260), (x + 32 + 26 * (step % 2), 380), (30, 30, 30), 26)
        pictures.append(pixels)
        shapes.append([Shape("person", (x, 100, x + 90, 393))])
    names = families(stored(tmp_path, pictures, shapes if labelled else None), tmp_path).names
    assert names == ["family-1"] * 4 + ["family-5"]
