import numpy as np

from making import texture, write_image
from mdata.app.brightening import Brightener
from mdata.core.images import load_image


def test_dark_images_are_brightened_once_and_again_when_replaced(project, tmp_path):
    day, night, gone = (tmp_path / f"shift/{name}.jpg" for name in ("day", "night", "gone"))
    write_image(day, texture(1)), write_image(night, texture(2) // 8), write_image(gone, texture(3) // 8)
    project.import_("images", tmp_path / "shift")
    gone.unlink()

    def look():
        """The images that had to be opened, and the picture of each that has one."""
        dataset = project.dataset()
        brightener = Brightener(dataset, tmp_path / "cache", lambda _: None)
        opened = {dataset.by_id[id_].name for id_ in brightener.waiting}
        while brightener.waiting:
            brightener.take_turn()
        return opened, {dataset.by_id[id_].name: file for id_, file in brightener.files.items()}

    opened, pictures = look()
    assert len(opened) == 3 and list(pictures) == ["night.jpg"]
    assert np.median(load_image(pictures["night.jpg"])) > 80
    assert look() == ({"gone.jpg"}, pictures)

    write_image(day, texture(4) // 8)
    project.import_("images", tmp_path / "shift")
    opened, pictures = look()
    assert opened == {"day.jpg", "gone.jpg"} and pictures.keys() == {"day.jpg", "night.jpg"}
