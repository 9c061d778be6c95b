"""People underground: python examples/people.py LABELME_FOLDER VIDEO [MINUTES]"""

import sys

import mdata

project = mdata.Project("people")
project.import_("labelme", sys.argv[1])
minutes = float(sys.argv[3]) if sys.argv[3:] else None
project.kfold(3)
project.train(model="retinanet", fold=0, minutes=minutes, augment=["low-light", "glare"])  # for its threshold
project.train(model="retinanet", final=True, minutes=minutes, augment=["low-light", "glare"])

found = project.predict(sys.argv[2], alarms=["person=5/8"])
for event in (event for clip in found.clips for event in clip.events):
    print(f"A person from {event.start_s:.1f} s to {event.end_s:.1f} s")
print(f"Drawn in {found.folder}")
