from chat.models import ModelProfile, Provider
from tests.support.provider import MockError, MockReply
from tests.tooladmin.conftest import ConfigurationClient
from tooladmin.common.labels import DIALECT_LABELS
from tooladmin.common.serializer_fields import DIALECT_TYPES

MODEL_LISTING = {
    "id": "big",
    "context_length": 200_000,
    "supported_parameters": ["tools"],
    "pricing": {"prompt": "0.000003", "completion": "0.00001"},
}


def test_unsaved_settings_can_be_tested(admin_api, model_server, protocol):
    script = model_server.create_script(MockReply("OK"))
    settings = {"protocol": protocol, "base_url": script.base_url, "api_key": "sk-new"}
    assert admin_api.post("providers/test", **settings) == {"ok": True, "message": "Connected: 1 model is listed."}
    assert admin_api.post("providers/test", **settings, model="m")["ok"]
    assert (len(script.requests), script.validation_errors, Provider.objects.count()) == (1, [], 0)


def test_a_connection_test_uses_the_stored_key_only_at_its_origin(admin_api, model_server):
    script = model_server.create_script(MockError(401, "Wrong key sk-first"))
    path = f"providers/{admin_api.add('providers', base_url=script.base_url)['id']}/test"
    assert "api_key" in admin_api.post(path, 400, base_url=script.base_url.replace("127.0.0.1", "localhost"), model="m")
    result = admin_api.post(path, model="m")
    assert not result["ok"] and "refused the key" in result["message"] and "sk-first" not in result["message"]
    assert [request.headers["x-api-key"] for request in script.requests] == ["sk-first"]


def test_a_listed_model_becomes_a_profile(admin_api, model_server):
    script = model_server.create_script()
    script.models = [MODEL_LISTING]
    path = f"providers/{admin_api.add('providers', base_url=script.base_url)['id']}"
    [listed_model] = admin_api.get(f"{path}/models")["results"]
    assert listed_model["tools"] and listed_model["profile"] == {
        "context_tokens": 200_000,
        "input_price": "3",
        "output_price": "10",
        "dialect": {"effort_field": "none"},
    }
    profile = admin_api.post(f"{path}/profiles", 201, name="big", **listed_model["profile"])
    assert "name" in admin_api.post(f"{path}/profiles", 400, name="big")
    assert admin_api.patch(f"{path}/profiles/{profile['id']}", dialect={"images": False})["output_price"] == "10"
    for value in (-1, 10**400, "NaN", [], "1e999999"):
        assert "input_price" in admin_api.patch(f"{path}/profiles/{profile['id']}", 400, input_price=value)
    admin_api.get(f"providers/{admin_api.add('providers', name='Other')['id']}/profiles/{profile['id']}", 404)
    admin_api.delete(f"{path}/profiles/{profile['id']}")
    script.models = MockError(500, "Down")
    assert "Down" in admin_api.get(f"{path}/models", 502)["detail"]


def test_selecting_a_model_fills_only_empty_profile_fields(admin_api, admin_client):
    pk = admin_api.add("providers")["id"]
    admin_api.post(f"providers/{pk}/profiles", 201, name="big", input_price="0")
    admin_client.post(
        f"/dashboard/providers/{pk}/models/", {"name": "big", "metadata": '{"input_price": 3, "output_price": 9}'}
    )
    assert list(ModelProfile.objects.values_list("input_price", "output_price")) == [(0, 9)]


def test_site_settings_are_validated_and_drop_a_retired_title_provider(admin_api):
    provider = admin_api.add("providers")["id"]
    assert admin_api.get("settings")["retention_days"] is None
    assert "title_model" in admin_api.patch("settings", 400, title_provider=provider)
    assert "retention_days" in admin_api.patch("settings", 400, retention_days=10**30)
    admin_api.patch("settings", retention_days=30, title_provider=provider, title_model="small")
    admin_api.delete(f"providers/{provider}")
    expected = {"retention_days": 30, "title_provider": None, "title_model": "", "keep_deleted_conversations": False}
    assert admin_api.get("settings") == expected


def test_non_admins_get_403(admin_api, create_api_client, reviewer):
    provider_path, reviewer_api = (
        f"providers/{admin_api.add('providers')['id']}",
        ConfigurationClient(create_api_client(reviewer)),
    )
    for path in (f"{provider_path}/models", f"{provider_path}/profiles", "settings", "export"):
        reviewer_api.get(path, 403)
    for path in ("providers/test", f"{provider_path}/test", f"{provider_path}/profiles", "import"):
        reviewer_api.post(path, 403)
    reviewer_api.patch("settings", 403)


def test_every_dialect_field_has_a_label():
    assert {name for labels in DIALECT_LABELS.values() for name in labels} == set(DIALECT_TYPES)
