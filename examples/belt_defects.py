"""Small belt defects, and whether dense links help: python examples/belt_defects.py LABELME_FOLDER [MINUTES]"""

import sys

import mdata

project = mdata.Project("belt-defects")
project.import_("labelme", sys.argv[1])
project.kfold(3)
minutes = float(sys.argv[2]) if sys.argv[2:] else None
plain, dense = (project.train(model=model, minutes=minutes) for model in ("yolov3", "yolov3-dense"))

print("Whole images, as the paper judges them:", dense.operating_point.images)
(difference,) = project.compare(plain.run, dense.run).differences
print(f"yolov3-dense against yolov3: AP {difference.ap:+.3f}, {difference.verdict}")
