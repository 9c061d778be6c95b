"""Blasted rock: python examples/rocks.py LABELME_FOLDER MARKER_DIAMETER_MM [MINUTES]"""

import sys

import mdata

project = mdata.Project("rocks")
project.import_("labelme", sys.argv[1])
for finding in project.audit():
    print(finding.message, finding.cure)
project.augment({"dust": (0.3, 0.9), "low-light": None, "mirror": 0.5})
project.kfold(3)
scored = project.train(model="mask-rcnn", minutes=float(sys.argv[3]) if sys.argv[3:] else None)
print(f"Box AP50 on held-out originals: {scored.box.ap50:.3f}")

for origin, run in (("labels", None), ("predictions", scored.run)):
    sizes = project.measure_rocks(marker_diameter_mm=float(sys.argv[2]), run=run, oversize_mm=600)
    print(f"From the {origin}: D50 {sizes.d50_mm or 0:.0f} mm, D80 {sizes.d80_mm or 0:.0f} mm. See {sizes.report}")
