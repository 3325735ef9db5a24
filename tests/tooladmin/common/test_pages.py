import re

import pytest
from django.urls import reverse

from tests.tooladmin.conftest import ORIGIN
from tooladmin import urls

ADMIN_SUBJECTS = (
    urls.configuration,
    urls.assistants,
    urls.providers,
    urls.secrets,
    urls.site_settings,
    urls.groups,
    urls.quotas,
    urls.invitations,
)
ADMIN_PAGES = [page for subject in ADMIN_SUBJECTS for page in subject.pages]


@pytest.mark.parametrize("page", ADMIN_PAGES, ids=lambda page: str(page.pattern))
def test_every_page_is_for_admins_only(client, reviewer, page):
    client.force_login(reviewer)
    url = "/dashboard/" + re.sub("<.*?>", "1", str(page.pattern))
    assert client.get(url).status_code == client.post(url).status_code == 403


@pytest.mark.parametrize("name", ["assistants", "assistant-new", "providers", "secrets", "export"])
def test_pages_take_a_constant_number_of_queries(admin_api, admin_client, django_assert_max_num_queries, name):
    for index in range(15):
        config = {"method": "GET", "url": ORIGIN, "secret": f"key{index}"}
        tool_id = admin_api.add("tools", name=f"tool{index}", config=config, secret_value="x")["id"]
        admin_api.add(
            "assistants", name=f"A{index}", tools=[tool_id], provider=admin_api.add("providers", name=index)["id"]
        )
    with django_assert_max_num_queries(12):
        assert admin_client.get(reverse(f"dashboard:{name}")).status_code == 200
