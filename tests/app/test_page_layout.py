"""The reports in a browser: on a phone, in a narrow window, and on A4."""

import json

import numpy as np

from making import shape, texture, write_image, write_labelme, write_text

A4_PX = 718  # within margins of 10 mm
CLASSES = [f"a_long_class_name_{number}" for number in range(20)]


def test_no_page_is_wider_than_a_phone_or_a_sheet_and_small_print_stays_legible(project, tmp_path, visitor):
    rings = [[(x, y), (x + 20, y), (x + 20, y + 20), (x, y + 20)] for x in range(5, 150, 30) for y in range(5, 110, 28)]
    for number in range(2):
        write_image(tmp_path / f"set/photo {number}.jpg", texture(number))
        write_labelme(
            tmp_path / f"set/photo {number}.json", list(map(shape, CLASSES, rings, strict=False)), image=False
        )
    project.import_("labelme", tmp_path / "set")
    classes = project.dataset().classes
    results = [
        {"image_id": 1, "category_id": classes[name], "score": 0.9, "segmentation": [np.ravel(ring).tolist()]}
        for name, ring in zip(CLASSES, rings, strict=True)
    ]
    predictions, page = write_text(tmp_path / "results.json", json.dumps(results)), visitor.page
    for lang in ("en", "zh"):
        scores = project.evaluate(predictions=predictions, lang=lang)
        blast = project.measure_rocks(mm_per_pixel=9, rocks=CLASSES, oversize_mm=400, bins_mm=[90, 300], lang=lang)
        for report in (scores.report, blast.report):
            page.set_content(report.read_text(encoding="utf-8"))
            for media, width in (("screen", 390), ("screen", 700), ("print", A4_PX)):
                page.emulate_media(media=media)
                page.set_viewport_size({"width": width, "height": 800})
                assert page.evaluate("document.documentElement.scrollWidth") == width
                assert min(chart.bounding_box()["width"] for chart in page.locator(".chart svg").all()) > 300
        assert page.locator(".photo span").first.bounding_box()["height"] > 11
