"""Fails a test in which product code fetches a field once per row of a queryset: an N+1 query."""

import traceback
from pathlib import Path

import pytest
from django.db.models import FETCH_RAISE, query
from django.db.models.fetch_modes import FetchMode

ROOT = Path(__file__).parents[2]
SOURCE_DIRECTORIES = (f"{ROOT}/chat/", f"{ROOT}/tooladmin/")


class RaiseOnRepeatedFetch(FetchMode):
    """Allows one lazy fetch of a field among the rows of one query, and raises `FieldFetchBlocked` on the second."""

    track_peers = True

    def fetch(self, fetcher, instance):
        if is_called_by_product():
            peer_states = (peer._state for reference in instance._state.peers if (peer := reference()) is not None)
            flag_name = f"fetched_{fetcher.field.name}"
            if any(hasattr(state, flag_name) for state in peer_states if state is not instance._state):
                FETCH_RAISE.fetch(fetcher, instance)
            setattr(instance._state, flag_name, True)
        fetcher.fetch_one(instance)


def is_called_by_product():
    """Return whether the innermost project frame is source code. A test's own assertions may fetch freely."""
    for frame, _ in traceback.walk_stack(None):
        filename = frame.f_code.co_filename
        if filename != __file__ and filename.startswith((*SOURCE_DIRECTORIES, f"{ROOT}/tests/")):
            return filename.startswith(SOURCE_DIRECTORIES)
    return False


@pytest.fixture(autouse=True, scope="session")
def block_repeated_fetches():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(query, "DEFAULT_FETCH_MODE", RaiseOnRepeatedFetch())
        yield
