"""A real OpenID Connect provider to sign in with."""

import os
import runpy
from operator import attrgetter
from unittest import mock

import httpx
import pytest

from chat.project.settings import accounts


@pytest.fixture(scope="session")
def oidc_issuer():
    # These are slow to import, and pytest would resolve a `lazy import` when it scans this plugin for fixtures.
    from authlib.oauth2 import OAuth2Request
    from oidc_provider_mock import run_server_in_thread

    with pytest.MonkeyPatch.context() as patch, run_server_in_thread() as server:
        # oidc-provider-mock reads these from the request, but Authlib has moved them to `request.payload`.
        for name in ("redirect_uri", "data"):
            patch.setattr(OAuth2Request, name, property(attrgetter(f"payload.{name}")), raising=False)
        yield f"http://localhost:{server.server_port}"


def load_account_settings(**variables):
    """Return the account settings that result from the environment `variables`."""
    with mock.patch.dict(os.environ, variables):
        return runpy.run_path(accounts.__file__)


def build_sso_settings(issuer):
    client = {"TOOLCHAT_OIDC_CLIENT_ID": "toolchat", "TOOLCHAT_OIDC_CLIENT_SECRET": "shared"}
    return load_account_settings(TOOLCHAT_OIDC_ISSUER=issuer, TOOLCHAT_OIDC_NAME="Company", **client)[
        "SOCIALACCOUNT_PROVIDERS"
    ]


def register_identity(issuer, email, **claims):
    """Register a user with the identity provider, and return their subject claim."""
    subject = email.replace("@", "-")
    httpx.put(f"{issuer}/users/{subject}", json={"email": email, **claims}, trust_env=False).raise_for_status()
    return subject
