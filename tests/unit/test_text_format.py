from landgrain.core.text_format import format_list


def test_list_within_max_count_is_complete():
    assert format_list([1, 2, 3], max_count=3) == "1, 2, 3"
    assert format_list([]) == ""


def test_items_beyond_max_count_become_an_ellipsis():
    assert format_list(range(100), max_count=2) == "0, 1, ..."


def test_max_length_truncates_each_item():
    assert format_list(["forest", "bog"], max_length=4) == "fore, bog"
