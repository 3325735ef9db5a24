from hypothesis import given
from hypothesis import strategies as st

from tooladmin.common.merge import Merge, merge_sets

IDS = st.lists(st.integers(0, 5), unique=True)
VALUES = st.fixed_dictionaries(dict.fromkeys("abc", st.sampled_from(["x", "y", "", None])))


@given(base=IDS, mine=IDS, theirs=IDS)
def test_sets_keep_the_additions_and_removals_of_both_sides(base, mine, theirs):
    merged = merge_sets(base, mine, theirs)
    expected = {item for item in range(6) if item in (mine if (item in mine) != (item in base) else theirs)}
    assert sorted(merged) == sorted(expected)


@given(base=VALUES, mine=VALUES, theirs=VALUES)
def test_only_changed_fields_are_saved_and_only_divergent_ones_conflict(base, mine, theirs):
    merge = Merge()
    changes = merge.get_changes(base, mine, theirs)
    assert changes == {name: mine[name] for name in mine if mine[name] not in (base[name], theirs[name])}
    assert [conflict.path[0] for conflict in merge.conflicts] == [
        name for name in changes if theirs[name] != base[name]
    ]
