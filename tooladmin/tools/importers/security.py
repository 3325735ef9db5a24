"""Maps OpenAPI security schemes to a tool's `auth` configuration."""

from typing import Any
from urllib.parse import urljoin

from django.utils.translation import gettext as _

from chat.llm.parts import Json
from chat.tools.config import Auth
from chat.tools.http_transport import validate_url
from tooladmin.tools.importers.document_parser import to_dict, to_list, to_string
from tooladmin.tools.importers.preview import Credential
from tooladmin.tools.importers.schemas import resolve_references

TOKEN_FLOWS = ("oauth2", "openIdConnect")


def select_credential(document: Json, operation: Json, server_url: str, notes: list[str]) -> Credential | None:
    requirements = [
        to_dict(requirement) for requirement in to_list(operation.get("security", document.get("security")))
    ]
    # An empty requirement makes the credential optional: a tool imported without its value is saved without it.
    requirements = [requirement for requirement in requirements if requirement]
    if not requirements:
        return _find_header_credential(operation)
    declared_schemes = to_dict(
        to_dict(document.get("components")).get("securitySchemes") or document.get("securityDefinitions")
    )
    schemes = {
        name: resolve_references(document, declared_schemes.get(name))
        for requirement in requirements
        for name in requirement
    }

    def rank_scheme(name: str) -> tuple[bool, bool, bool]:
        scheme = schemes[name]
        return (
            _build_static_auth(scheme) is None,
            scheme.get("type") in TOKEN_FLOWS,
            not _build_oauth_auth(scheme, [], server_url),
        )

    requirement = min(requirements, key=lambda names: (max(map(rank_scheme, names)), len(names)))
    name = min(requirement, key=rank_scheme)
    auth = _build_oauth_auth(schemes[name], to_list(requirement[name]), server_url) or _build_static_auth(schemes[name])
    if unsent_schemes := [other_name for other_name in requirement if other_name != name or not auth]:
        notes.append(
            _("The API also asks for credentials that this tool does not send: %s.") % ", ".join(unsent_schemes)
        )
    if auth and auth["type"] == "oauth":
        notes.append(_("The API uses OAuth client credentials. Enter the secret as client_id:client_secret."))
    elif schemes[name].get("type") in TOKEN_FLOWS:
        notes.append(_("The API uses OAuth. Give an access token as the secret, or set up client credentials."))
    return Credential(name, auth) if auth else None


def is_credential_parameter(credential: Credential | None, location: str, name: str) -> bool:
    """Return whether `credential` supplies the parameter `name` at `location`."""
    return bool(
        credential and (credential.auth["type"], credential.auth.get("name", "").lower()) == (location, name.lower())
    )


def _find_header_credential(operation: Json) -> Credential | None:
    """Many documents declare the Authorization header as a parameter. A model must not be asked for it."""
    if any((location, name.lower()) == ("header", "authorization") for location, name in operation["parameters"]):
        return Credential("authorization", {"type": "header", "name": "Authorization"})
    return None


def _build_oauth_auth(scheme: Json, scopes: list[Any], server_url: str) -> Auth | None:
    """Return the config of the client credentials flow, if `scheme` has one. Swagger 2 calls it "application"."""
    flow = scheme if scheme.get("flow") == "application" else to_dict(scheme.get("flows")).get("clientCredentials")
    if not (token_url := to_string(to_dict(flow).get("tokenUrl"))):
        return None
    try:
        auth: Auth = {"type": "oauth", "token_url": urljoin(server_url + "/", token_url)}
    except ValueError:
        return None
    if any(validate_url((), auth["token_url"])):  # such as https://{tenant}.example.org/token
        return None
    return {**auth, "scope": " ".join(map(to_string, scopes))} if scopes else auth


def _build_static_auth(scheme: Json) -> Auth | None:
    scheme_type, name = to_string(scheme.get("type")), to_string(scheme.get("name"))
    detail = to_string(scheme.get("scheme") if scheme_type == "http" else scheme.get("in")).lower()
    match scheme_type, detail:
        case ("http", "basic") | ("basic", _):
            return {"type": "basic"}
        case ("http", "bearer") | ("oauth2" | "openIdConnect", _):
            return {"type": "bearer"}
        case "apiKey", "header":
            return {"type": "header", "name": name}
        case "apiKey", "query":
            return {"type": "query", "name": name}
        case "apiKey", "cookie":
            return {"type": "header", "name": "Cookie", "prefix": f"{name}="}
    return None
