"""Fills the dashboard's lists quickly, without the services."""

from django.contrib.auth.models import Group, User

from chat.accounts.models import Invitation
from chat.models import Assistant, AssistantVersion, Conversation, Provider, Quota, Run, Secret, Tool, ToolVersion
from tooladmin.models.checks import Check, Evaluation

UNUSED_URL = "http://127.0.0.1:9"  # never contacted


def create_tools(names):
    tools = Tool.objects.bulk_create(Tool(name=name) for name in names)
    fields = {
        "number": 1,
        "kind": "http",
        "parameters": {"type": "object", "properties": {}},
        "config": {"method": "GET", "url": UNUSED_URL},
        "read_only": True,
        "needs_approval": False,
    }
    versions = ToolVersion.objects.bulk_create(
        ToolVersion(tool=tool, name=tool.name, description=f"Находит заказы: {tool.name}.", **fields) for tool in tools
    )
    for tool, version in zip(tools, versions, strict=True):
        tool.published = version
    Tool.objects.bulk_update(tools, ["published"], batch_size=500)
    return tools


def create_row_in_every_list(admin, name):
    provider = Provider.objects.create(name=name, protocol="chat_completions", base_url=UNUSED_URL)
    assistant = Assistant.objects.create(name=name)
    assistant.published = AssistantVersion.objects.create(
        assistant=assistant, number=1, name=name, provider=provider, model=name
    )
    assistant.save()
    user, group = User.objects.create(username=name), Group.objects.create(name=name)
    user.groups.add(group)
    Secret.objects.create(name=name, origin=UNUSED_URL)
    Quota.objects.create(user=user, tokens_per_day=1000)
    Invitation.objects.create(email=f"{name}@example.com", invited_by=admin, digest=name)
    conversation = Conversation.objects.create(user=user, assistant=assistant)
    run = Run.objects.create(conversation=conversation, status="completed", finished_at=conversation.created_at)
    [tool] = create_tools([name])
    Check.objects.create(run=run, conversation=conversation, assistant=assistant, name=name, expect="tool", tool=tool)
    Evaluation.objects.create(provider=provider, model=name, author=user)
