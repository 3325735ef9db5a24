from django.urls import reverse

from chat.models import ModelProfile, Provider
from tests.tooladmin.conftest import ORIGIN, OTHER_ORIGIN


def test_the_provider_form_keeps_moves_and_removes_a_key(admin_api, admin_client):
    created = admin_api.add("providers")
    url = reverse("dashboard:provider", args=[created["id"]])
    form = {"name": "Local", "preset": "generic", "protocol": "messages", "base_url": ORIGIN, "dialect_images": "False"}
    assert "sk-first" not in admin_client.get(url).text
    assert "enter the key again" in admin_client.post(url, form | {"base_url": OTHER_ORIGIN}).text
    admin_client.post(url, form | {"dialect_thinking": "budget"})
    provider = Provider.objects.get()
    assert (provider.load_model("m").api_key, provider.dialect) == ("sk-first", {"images": False, "thinking": "budget"})
    assert '<option value="False" selected>' in admin_client.get(url).text
    admin_client.post(url, form | {"remove_key": "on"})
    assert Provider.objects.get().sealed_api_key == ""
    admin_client.post(url + "retire/")
    assert admin_client.get(url).status_code == 404


def test_the_profile_form_creates_and_deletes_a_profile(admin_api, admin_client):
    pk = admin_api.add("providers")["id"]
    admin_client.post(reverse("dashboard:profile-new", args=[pk]), {"name": "m", "input_price": "0.25"})
    url = reverse("dashboard:profile", args=[pk, ModelProfile.objects.get().pk])
    assert 'value="0.25"' in admin_client.get(url).text
    admin_client.post(url + "delete/")
    assert not ModelProfile.objects.exists()
