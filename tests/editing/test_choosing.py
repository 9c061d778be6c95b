import json

import pytest

import mdata
from making import run_mdata, shape, write_image, write_labelme


@pytest.fixture
def site(project, tmp_path):
    for name, label in (("cam1/a", "bolt"), ("cam1/b [1]", "hole"), ("cam2/a", "hole"), ("cam2/c", "bolt")):
        write_labelme(tmp_path / f"set/{name}.json", [shape(label)])
    write_image(tmp_path / "set/cam2/bare.jpg")
    project.import_("labelme", tmp_path / "set")
    project.tag("night", ["cam1/a.jpg", "C.JPG"])
    return project


def with_tag(project, tag):
    return [sample.name.removesuffix(".jpg") for sample in project.dataset().samples if tag in sample.tags]


def test_kinds_narrow_each_other_and_values_of_one_kind_add_up(site, tmp_path, fo):
    dataset = fo.load_dataset(site.dataset_name, reload=True)
    dataset.save_view("first two", dataset.limit(2))
    cases = [
        ({"images": "b [1].jpg"}, ["cam1/b [1]"]),
        ({"images": ["cam2\\a.jpg", tmp_path / "set/cam1/a.jpg"]}, ["cam1/a", "cam2/a"]),
        ({"images": ["cam1"]}, ["cam1/a", "cam1/b [1]"]),
        ({"images": [tmp_path / "set/cam1"]}, ["cam1/a", "cam1/b [1]"]),
        ({"images": ["b*"]}, ["cam1/b [1]", "cam2/bare"]),
        ({"classes": ["bolt", "hole"], "images": "cam2/*"}, ["cam2/a", "cam2/c"]),
        ({"tags": "night", "view": "first two"}, ["cam1/a"]),
    ]
    for number, (choice, names) in enumerate(cases):
        site.tag(f"case {number}", **choice)
        assert sorted(with_tag(site, f"case {number}")) == names, choice


def test_a_choice_that_is_unclear_or_empty_changes_nothing(site):
    states = len(site.history())
    for choice, cause in (
        ({}, "Say which images"),
        ({"images": ["a.jpg"]}, "fits both"),
        ({"images": ["c.jpg", "d.jpg"]}, "no image 'd.jpg'"),
        ({"tags": ["nihgt"]}, "The tags are: night"),
        ({"classes": ["bolts"]}, "no class 'bolts'"),
        ({"classes": ["hole"], "tags": ["night"]}, "No image fits --tag night --class hole"),
    ):
        with pytest.raises(mdata.MdataError, match=cause):
            site.exclude(**choice)
    assert len(site.history()) == states


def test_copies_go_with_their_original(site):
    site.augment(["mirror"])
    result = site.exclude(tags=["night"])
    assert (result.changed, result.excluded, result.images) == (2, 4, 9)
    assert site.augment(["noise"]).added == 2
    copy = next(sample for sample in site.dataset().samples if sample.lineage)
    with pytest.raises(mdata.MdataError, match="from its original"):
        site.include([copy.id])
    assert site.include(tags=["exclude"]).excluded == 0
    site.restore()
    assert site.stats().excluded == 4


def test_the_command_line_chooses_alike_for_every_command(site, tmp_path):
    def run(*arguments):
        done = run_mdata(site.root, *arguments, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    assert run("exclude", "c.jpg")["excluded"] == 1
    assert run("annotate", "--class", "bolt", "--out", tmp_path / "bolts")["lent"] == 1
    assert run("annotate", "c.jpg", "--out", tmp_path / "one")["lent"] == 1
    assert run("augment", "cam1", "--class", "hole", "--mirror")["added"] == 1
    assert run("tag", "night", "--remove", "cam1")["changed"] == 1
    assert with_tag(site, "night") == ["cam2/c"]
