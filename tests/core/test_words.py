from mdata.core.words import first_few


def test_a_list_is_cut_only_past_its_limit():
    assert first_few([], 2) == []
    assert first_few([1, 2], 2, " classes") == ["1", "2"]
    assert first_few(range(1502), 2, " classes") == ["0", "1", "and 1,500 more classes"]
