"""The main job through the Python API: python examples/main_job.py LABELME_FOLDER [MINUTES]"""

import sys

import mdata

project = mdata.Project("my-project")
imported = project.import_("labelme", sys.argv[1])
print(f"{imported.images} images: {imported.classes}")
for finding in project.audit():
    print(finding.message, finding.cure)

project.augment({"dust": (0.3, 0.9), "low-light": None, "mirror": 0.5})
project.kfold(3)
result = project.train(minutes=float(sys.argv[2]) if len(sys.argv) > 2 else None)
print(f"Box AP50 on held-out originals: {result.box.ap50:.3f}")
