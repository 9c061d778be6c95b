"""Foreign objects on a belt: python examples/foreign_objects.py LABELME_FOLDER [MINUTES]"""

import sys

import mdata

project = mdata.Project("foreign-objects")
project.import_("labelme", sys.argv[1])
project.augment(["dust", "brightness", "mirror"])
project.kfold(3)
scored = project.train(model="yolov3-focal", minutes=float(sys.argv[2]) if sys.argv[2:] else None)

# A control room asks what is found within a budget of false alarms.
for row in project.evaluate(scored.run, false_alarms=0.05).classes:
    print(f"{row.name}: {row.measures.recall or 0:.0%} found")
