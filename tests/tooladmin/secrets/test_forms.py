from django.urls import reverse

from chat.models import Secret
from chat.models.fields import decrypt_secret
from tests.tooladmin.conftest import ORIGIN, OTHER_ORIGIN


def test_the_secret_form_rotates_the_value_and_warns_of_origin_mismatches(admin_api, admin_client):
    url = reverse("dashboard:secret", args=[admin_api.add("secrets")["id"]])
    admin_api.add("tools", config={"method": "GET", "url": ORIGIN, "secret": "key"})
    assert "hunter2" not in admin_client.get(url).text
    assert "enter the secret again" in admin_client.post(url, {"name": "key", "origin": OTHER_ORIGIN}).text
    response = admin_client.post(url, {"name": "key", "origin": OTHER_ORIGIN + "/path", "value": "new"}, follow=True)
    assert "fail until you change them: weather" in response.text
    assert "still use" in admin_client.post(url + "delete/", follow=True).text
    assert (Secret.objects.get().origin, decrypt_secret(Secret.objects.get().sealed_value)) == (OTHER_ORIGIN, "new")
