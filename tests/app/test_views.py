from bson import ObjectId

from mdata.app import stages


def test_stages_are_written_as_the_sdk_writes_them(fo):
    id_, condition = str(ObjectId()), {"$eq": ["$$this.label", "rock"]}
    pairs = [
        (stages.exclude_fields({"b", "a"}), fo.ExcludeFields(["a", "b"], _allow_missing=True)),
        (stages.exists("a", False), fo.Exists("a", False)),
        (stages.filter_labels("a", condition, only_matches=False), fo.FilterLabels("a", condition, False)),
        (stages.match({"fold": 1}), fo.Match({"fold": 1})),
        (stages.select([id_]), fo.Select([id_], ordered=True)),
        (stages.sort_by("a", reverse=True), fo.SortBy("a", reverse=True, create_index=False)),
    ]
    for ours, theirs in pairs:
        assert ours == theirs._serialize(include_uuid=False)
