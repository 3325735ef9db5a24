import pytest
from django.core.exceptions import FieldFetchBlocked

from chat.accounts.models import ApiToken
from tests.support import fetch_mode


def test_a_query_per_row_is_blocked_unless_the_relation_is_joined(owner, outsider, monkeypatch):
    for user in (owner, outsider):
        ApiToken.issue_token(user, "test")
    monkeypatch.setattr(fetch_mode, "is_called_by_product", lambda: True)
    assert {token.user for token in ApiToken.objects.select_related("user")} == {owner, outsider}
    with pytest.raises(FieldFetchBlocked, match=r"ApiToken\.user"):
        _ = [token.user for token in ApiToken.objects.all()]
