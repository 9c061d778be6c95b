import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from making import exif, texture, write_image
from mdata.core.images import ImageError, load_image, load_with_content, read_header


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif", ".avif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_comes_out_upright(tmp_path, suffix, orientation):
    path = write_image(tmp_path / f"井下{suffix}", exif=exif(orientation))
    with Image.open(path) as image:
        upright = np.array(ImageOps.exif_transpose(image).convert("RGB"), dtype=int)
    assert read_header(path)[:2] == upright.shape[1::-1] == ((80, 100) if orientation > 4 else (100, 80))
    assert np.abs(load_image(path) - upright).mean() < 1


@pytest.mark.parametrize("orientation", range(1, 9))
def test_points_on_the_stored_pixels_follow_them(tmp_path, orientation):
    pixels = np.zeros((8, 10, 3), np.uint8)
    pixels[1, 3] = 255
    path = write_image(tmp_path / "a.png", pixels, exif=exif(orientation))
    ((x, y),) = read_header(path).upright_points(np.array([[3.5, 1.5]]))
    assert load_image(path)[int(y), int(x), 0] == 255


@pytest.mark.parametrize(
    ("mode", "format_name"),
    [("L", "JPEG"), ("P", "PNG"), ("RGBA", "PNG"), ("LA", "PNG"), ("CMYK", "JPEG"), ("RGB", "TIFF"), ("RGB", "BMP")],
)
def test_any_mode_under_any_name_is_rgb(tmp_path, mode, format_name):
    grey = texture(1)[..., 0]
    Image.fromarray(grey).convert(mode).save(
        tmp_path / "a.JPG", format_name, quality=95
    ) if format_name == "JPEG" else Image.fromarray(grey).convert(mode).save(tmp_path / "a.JPG", format_name)
    assert np.abs(load_image(tmp_path / "a.JPG").astype(int) - grey[..., None]).mean() < 3


def test_a_two_picture_mpo_is_its_first(tmp_path):
    first, second = Image.fromarray(texture(1)), Image.fromarray(texture(2))
    first.save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=[second], exif=exif(6))
    assert load_image(tmp_path / "a.jpg").shape == (160, 120, 3)


@pytest.mark.parametrize("bits", [12, 16])
def test_deep_grey_is_neither_black_nor_white(tmp_path, bits):
    ramp = np.tile(np.linspace(0, 2**bits - 1, 64).astype(np.uint16), (8, 1))
    assert load_image(write_image(tmp_path / "a.png", ramp))[0, [0, 32, 63], 0].tolist() == [0, 130, 255]


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_a_hot_pixel_or_colour_does_not_darken_12_bits(tmp_path, suffix, channels):
    deep = np.full((100, 200, channels), (1940, 1000, 3000, 65535)[:channels], np.uint16)
    deep[5, 5] = 65535
    cv2.imwrite(str(tmp_path / f"a{suffix}"), deep)
    assert load_image(tmp_path / f"a{suffix}")[0, 0].tolist() == ([121] * 3 if channels == 1 else [187, 62, 121])


@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_deep_colour_is_turned_once(tmp_path, orientation):
    tifffile = pytest.importorskip("tifffile")
    deep = texture(1).astype(np.uint16) * 257
    tifffile.imwrite(tmp_path / "deep.tif", deep, extratags=[(274, "H", 1, orientation)])
    plain = write_image(tmp_path / "plain.png", texture(1), exif=exif(orientation))
    assert (load_image(tmp_path / "deep.tif") == load_image(plain)).all()


def test_shrinking_keeps_the_shape_and_never_enlarges(tmp_path):
    path = write_image(tmp_path / "a.jpg", size=(1000, 600), exif=exif(6))
    assert load_image(path, 100).shape == (100, 60, 3)
    assert load_image(path, 5000).shape == (1000, 600, 3)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp", ".webp", ".tif"])
def test_a_cut_off_image_is_named_but_a_trailer_is_fine(tmp_path, suffix):
    path = write_image(tmp_path / f"a{suffix}", size=(300, 200))
    data = path.read_bytes()
    path.write_bytes(data + b"what a phone appends")
    assert read_header(path).width == 300
    path.write_bytes(data[: len(data) // 2])
    with pytest.raises(ImageError, match=f"a{suffix}"):
        read_header(path)


def test_a_huge_image_is_refused_from_its_header(tmp_path):
    Image.new("1", (14000, 12500)).save(tmp_path / "a.png")
    with pytest.raises(ImageError, match="170 megapixels"):
        load_image(tmp_path / "a.png")


@pytest.mark.parametrize("size", [(100, 80), (1500, 1000)])
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp", ".tif", ".webp"])
def test_an_image_is_known_by_its_picture_and_not_by_its_metadata(tmp_path, suffix, size):
    pixels = texture(0, *size)
    retouched = pixels.copy()
    retouched[size[1] // 4 :][:9, :9] = 0
    plain = write_image(tmp_path / f"plain{suffix}", pixels)
    described = write_image(tmp_path / f"described{suffix}", pixels, comment="shift 2", exif=exif(1), dpi=(300, 300))
    with_trailer = tmp_path / f"trailer{suffix}"
    with_trailer.write_bytes(plain.read_bytes() + b"from the camera")
    assert len({read_header(path).content for path in (plain, described, with_trailer)}) == 1
    assert read_header(write_image(tmp_path / f"retouched{suffix}", retouched)).content != read_header(plain).content


@pytest.mark.parametrize(("suffix", "mode"), [(".jpg", "RGB"), (".jpg", "CMYK"), (".png", "P"), (".tif", "L")])
@pytest.mark.parametrize("trailer", [b"", b"from the camera"])
def test_pixels_and_content_in_one_read_are_those_of_two(tmp_path, suffix, mode, trailer):
    path = tmp_path / f"a{suffix}"
    Image.fromarray(texture(0)).convert(mode).save(path, exif=exif(6))
    path.write_bytes(path.read_bytes() + trailer)
    pixels, header = load_with_content(path)
    assert header == read_header(path) and np.array_equal(pixels, load_image(path))
