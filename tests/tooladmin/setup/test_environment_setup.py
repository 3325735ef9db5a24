from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from django.contrib.auth.models import User
from django.core.management import CommandError
from django.db import connection

from chat.models import Assistant, Provider
from tooladmin.common import persistence
from tooladmin.models.audit import AuditEntry
from tooladmin.setup.environment_setup import apply_environment

pytestmark = pytest.mark.django_db

ENVIRONMENT = {
    "TOOLCHAT_ADMIN_PASSWORD": "correct horse 9",
    "TOOLCHAT_ADMIN_EMAIL": "",
    "TOOLCHAT_PROVIDER_ANTHROPIC_KEY": "sk-first\n",
    "TOOLCHAT_PROVIDER_ANTHROPIC_MODEL": "large",
    "TOOLCHAT_PROVIDER_GPU_BOX_PRESET": "vllm",
    "TOOLCHAT_PROVIDER_GPU_BOX_URL": "http://127.0.0.1:1/v1/",
    "TOOLCHAT_PROVIDER_ATTEMPTS": "2",
}


def test_environment_setup_is_idempotent():
    apply_environment(ENVIRONMENT)
    assert User.objects.get(username="admin", is_superuser=True).check_password("correct horse 9")
    assert set(Provider.objects.values_list("name", "preset", "protocol", "base_url")) == {
        ("Anthropic", "anthropic", "messages", "https://api.anthropic.com/v1"),
        ("gpu_box", "vllm", "chat_completions", "http://127.0.0.1:1/v1"),
    }
    assert len(Assistant.objects.get().published.tools) == 5
    audit_count = AuditEntry.objects.count()
    apply_environment(ENVIRONMENT)
    assert AuditEntry.objects.count() == audit_count


def test_new_key_is_applied_and_admin_changes_are_preserved():
    apply_environment(ENVIRONMENT)
    persistence.retire_instance(Assistant.objects.get(), User.objects.get())
    apply_environment(
        ENVIRONMENT | {"TOOLCHAT_PROVIDER_ANTHROPIC_KEY": "sk-second", "TOOLCHAT_ADMIN_PASSWORD": "another horse 7"}
    )
    assert Provider.objects.get(name="Anthropic").load_model("").api_key == "sk-second"
    assert Assistant.objects.get().retired_at
    assert User.objects.get().check_password("correct horse 9")


@pytest.mark.django_db(transaction=True)
def test_concurrent_nodes_apply_setup_once():
    def start_node(environment):
        with closing(connection):
            apply_environment(environment)

    with ThreadPoolExecutor() as executor:
        list(executor.map(start_node, [ENVIRONMENT] * 3))
    assert [model.objects.count() for model in (User, Provider, Assistant)] == [1, 2, 1]


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("TOOLCHAT_ADMIN_PASSWORD", "short"),
        ("TOOLCHAT_ADMIN_USERNAME", "two words"),
        ("TOOLCHAT_PROVIDER_ANTHROPIC_KEY", ""),
        ("TOOLCHAT_PROVIDER_ANTHROPIC_MODEL", "m" * 300),
        ("TOOLCHAT_PROVIDER_GPU_BOX_URL", ""),
        ("TOOLCHAT_PROVIDER_GPU_BOX_PRESET", "unheard-of"),
        ("TOOLCHAT_PROVIDER_GPU_BOX_PROTOCOL", "grpc"),
    ],
)
def test_invalid_value_names_its_variable_and_saves_nothing(variable, value):
    with pytest.raises(CommandError, match=variable):
        apply_environment(ENVIRONMENT | {variable: value})
    assert not User.objects.exists() and not Provider.objects.exists()
