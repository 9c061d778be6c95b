import numpy as np

from making import texture, write_image
from mdata.app.brightening import Brightener
from mdata.core.dataset import Dataset
from mdata.core.images import load_image
from mdata.core.sample import Sample


def test_dark_images_are_brightened_and_a_changed_file_is_read_again(tmp_path):
    write_image(tmp_path / "day.jpg", texture(1)), write_image(tmp_path / "night.jpg", texture(2) // 8)
    dataset = Dataset().updated(Sample(tmp_path / f"{id_}.jpg", id_, 1, 1, id=id_) for id_ in ("day", "night", "gone"))
    stored = []
    Brightener(dataset, tmp_path / "cache", stored.append).take_turn()
    assert list(stored[0]) == ["night"]
    assert np.median(load_image(stored[0]["night"])) > 80

    write_image(tmp_path / "day.jpg", texture(1) // 8)
    Brightener(dataset, tmp_path / "cache", stored.append).take_turn()
    assert list(stored[1]) == ["day", "night"]
