from datetime import UTC, datetime
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from tooladmin.stats.periods import HOUR, Granularity, Period

ORIGIN = datetime(2023, 11, 20, tzinfo=UTC)
periods = st.builds(
    lambda start, length: Period(ORIGIN + start * HOUR, ORIGIN + (start + length) * HOUR),
    st.integers(0, 20_000),
    st.integers(1, 30_000),
)


def is_exact_cover(parts, period):
    parts = sorted(parts, key=lambda part: part.start)
    is_contiguous = all(first.end == second.start for first, second in pairwise(parts))
    return is_contiguous and (parts[0].start, parts[-1].end) == (period.start, period.end)


@given(periods, st.sampled_from(Granularity))
def test_at_most_eleven_aligned_tiles_cover_any_period(period, coarsest):
    tiles = period.split_into_tiles(coarsest)
    assert is_exact_cover([part for _granularity, part in tiles], period)
    assert all(
        (granularity.floor(part.start), granularity.floor(part.end)) == (part.start, part.end)
        for granularity, part in tiles
    )
    assert len(tiles) <= 11


@given(periods)
def test_each_tally_belongs_to_one_column(period):
    assert is_exact_cover(period.split_into_columns(), period)
    for granularity, part in period.split_into_tiles(period.step):
        start = part.start
        while start < part.end:
            assert period.step.floor(start) == period.step.floor(granularity.get_next_start(start) - HOUR)
            start = granularity.get_next_start(start)
