"""Sample data that gives every page something to show."""

from decimal import Decimal
from types import SimpleNamespace

from django.contrib.auth.models import Group, User
from django.core.files.base import ContentFile

from chat.accounts.models import ApiToken, Invitation, hash_token
from chat.conversations import feedback, uploads
from chat.models import Conversation, ModelProfile, Quota, Secret
from chat.models.fields import encrypt_secret
from chat.runs import actions
from tests.support.chat_fixtures import create_http_tool, create_provider, wait_for_run
from tests.support.history_generator import generate_history
from tests.support.provider import MockCall, MockError, MockReply, ToolResponse
from tests.support.subprocesses import wait_until
from tooladmin.assistants.services import AssistantSerializer
from tooladmin.checks import services
from tooladmin.common import persistence
from tooladmin.logs import notes
from tooladmin.models.checks import Evaluation
from tooladmin.tools.catalog import add_example
from tooladmin.tools.services import ToolSerializer

INVITATION_TOKEN = "an-invitation"
MARKDOWN_REPLY = """\
## What is in stock

The **Light laptop 13** costs €899, and [the catalogue](https://shop.example.test/) has the rest.

| Product | Price, € | Lisbon | Warsaw | Expected delivery to the customer |
|---|--:|--:|--:|---|
| Light laptop 13 | 899 | 5 | 0 | Tomorrow |
| Studio laptop 16 | 1749 | 0 | 0 | Unknown |

- [x] Check the stock
- [ ] Order $n = 2^3$ more

> Prices include tax.

```python
def total(prices: list[float], discount: float = 0.1) -> str:  # a line long enough to scroll on a phone
    return f"{sum(prices) * (1 - discount):.2f} EUR"
```

$$\\sum_{i=1}^{n} p_i (1 - d)$$
"""


def populate_site(script, create_api_client, mcp_url):
    generate_history(conversations=80, days=20)
    site = SimpleNamespace(script=script, admin=User.objects.get(username="chief"))
    _add_users(site)
    _add_configuration(site, mcp_url)
    _add_conversations(site)
    _add_review_data(site, create_api_client(site.admin))
    return site


def _add_users(site):
    site.member = User.objects.create_user("member", "a.member.with.a.long.address@sales.example.test", "password")
    site.group = Group.objects.create(name="Отдел продаж и клиентской поддержки")
    site.member.groups.add(site.group)
    site.quota = Quota.objects.create(group=site.group, pooled=True, cost_per_month=Decimal(250), currency="USD")
    Quota.objects.create(messages_per_minute=60, tokens_per_day=2_000_000)
    Invitation.objects.create(
        email="new.colleague@example.test", invited_by=site.admin, digest=hash_token(INVITATION_TOKEN)
    )
    ApiToken.issue_token(site.member, "Nightly report")


def _add_configuration(site, mcp_url):
    script, admin = site.script, site.admin
    site.provider = create_provider(script, name="Scripted", currency="USD")
    site.profile = ModelProfile.objects.create(provider=site.provider, name="scripted", input_price=3, output_price=12)
    site.secret = Secret.objects.create(
        name="crm", origin="https://crm.example.test", sealed_value=encrypt_secret("a secret")
    )
    site.http_tool, site.shop = create_http_tool(script), add_example(admin, "shop")
    outdated_config = {"url": mcp_url, "tool": "add", "fingerprint": "an earlier one"}
    site.mcp_tool = create_http_tool(script, "add", kind="mcp", config=outdated_config)
    tools = [*site.shop, site.http_tool, create_http_tool(script, "reserve", "POST")]
    assistant = {
        "name": "Shop assistant",
        "description": "Finds products and knows where they are in stock.",
        "provider": site.provider.pk,
        "model": "scripted",
        "system_prompt": "You help the shop's customers.",
        "starters": ["Which laptops are in stock?", "Найди наушники дешевле 100 евро"],
        "tools": [tool.pk for tool in tools],
    }
    site.assistant = persistence.save_instance(AssistantSerializer, admin, assistant)
    draft = {"publish": False, "description": "Current weather in a city. Give its English name."}
    persistence.save_instance(ToolSerializer, admin, draft, site.http_tool)
    draft = {"publish": False, "system_prompt": "You help the shop's customers. Be brief."}
    persistence.save_instance(AssistantSerializer, admin, draft, site.assistant)


def _add_conversations(site):
    def send_message(text, *replies, **options):
        site.script.add(*replies)
        conversation = Conversation.objects.create(user=site.member, assistant=site.assistant)
        return wait_for_run(actions.send_message(site.member, conversation, text, **options))

    site.script.tool_responses["/weather"] = ToolResponse("The weather service is down.", 503)
    site.failed_run = send_message(
        "Will it rain?", MockReply(calls=[MockCall("weather", {"city": "Lisbon"})]), MockError(401, "Bad key")
    )
    site.waiting_run = send_message("Reserve one for me.", MockReply(calls=[MockCall("reserve", {"city": "Lisbon"})]))
    site.completed_run = send_message(
        "Which laptops from this list are in stock?",
        MockReply(reasoning="I should search first.", calls=[MockCall("search_products", {"query": "laptop"})]),
        MockReply(
            calls=[MockCall("check_inventory", {"product_id": "four"}), MockCall("check_inventory", {"product_id": 4})]
        ),
        MockReply(MARKDOWN_REPLY, chunk_size=200),
        attachments=[uploads.create_attachment(site.member, ContentFile(b"laptops", "shopping list.txt"))],
    )


def _add_review_data(site, client):
    conversation = Conversation.objects.get(pk=site.completed_run.conversation_id)
    feedback.set_feedback(conversation.leaf, helpful=False, comment="It missed the monitor.")
    notes.set_flag(site.admin, conversation, True)
    notes.add_note(site.admin, conversation, "The id should be a number.", conversation.leaf_id)
    site.check = services.create_check(site.admin, site.completed_run)
    site.script.default = MockReply(calls=[MockCall("search_products", {"query": "notebook"})])
    response = client.post("/api/evaluations/", {"assistant": site.assistant.pk, "assistant_version": 2})
    assert response.status_code == 202, response.json()
    site.evaluation = wait_until(Evaluation.objects.filter(recorded_state="completed").first)
