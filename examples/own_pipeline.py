"""mdata's effects in an albumentations pipeline of your own: python examples/own_pipeline.py IMAGE"""

import sys
from pathlib import Path

from mdata.augment.transforms import Dust, LowLight, Mirror
from mdata.core.images import load_image, save_image

# isort: split
import albumentations as A

pipeline = A.Compose([Mirror(), LowLight((0.2, 0.6), p=0.8), Dust(p=1), A.ImageCompression()], seed=0)
save_image(Path("augmented.jpg"), pipeline(image=load_image(Path(sys.argv[1])))["image"])
print("Wrote augmented.jpg")
