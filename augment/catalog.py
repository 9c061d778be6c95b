"""The table of effects. The flags of `mdata augment` and the albumentations transforms are made from it.

It imports no effect, so that `mdata --help` does not wait for numpy and OpenCV.
"""

from typing import NamedTuple


class Listing(NamedTuple):
    module: str  # in this package; its function has the effect's name
    help: str


# In the order in which light meets them: the scene, its lighting, the air, the lens, the sensor.
EFFECTS = {
    "motion-blur": Listing("motion_blur", "A smear along the belt."),
    "brightness": Listing("brightness", "Up to two stops either way."),
    "low-light": Listing("low_light", "One lamp, less exposure, more noise."),
    "dust": Listing("dust", "Coal or rock dust, at random."),
    "coal-dust": Listing("dust", "Dust that darkens."),
    "rock-dust": Listing("dust", "Dust that greys."),
    "mist": Listing("mist", "Water spray, with halos."),
    "glare": Listing("glare", "A cap lamp in view."),
    "lens-dirt": Listing("lens_dirt", "Film and splashes on the lens."),
    "noise": Listing("noise", "Sensor noise."),
}

# With their help. These come before the effects, and are one `Placement`.
GEOMETRY = {
    "rotate": "Outlines rotate freely; boxes only in ways that keep them tight.",
    "mirror": "Left to right.",
    "flip": "Top to bottom.",
}
