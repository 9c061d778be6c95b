"""A tamper below its conveyor: python examples/backfill.py LABELME_FOLDER MM_PER_PIXEL [MINUTES]"""

import sys

import mdata

project = mdata.Project("backfill")
project.import_("labelme", sys.argv[1])
project.kfold(3)
scored = project.train(model="yolov3-pso", minutes=float(sys.argv[3]) if sys.argv[3:] else None)

gaps = project.measure_clearance(
    "tamper", "conveyor", least=150, most=500, mm_per_pixel=float(sys.argv[2]), run=scored.run
)
print(gaps.verdicts)
print(f"Unsafe by the labels, but called safe: {gaps.unsafe_called_safe}")
