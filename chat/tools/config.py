"""The parts of `config` that several tool kinds share. `secret` is the name of a stored secret, never its value."""

from typing import Literal, ReadOnly, Required, TypedDict


class Auth(TypedDict, total=False):
    """How the secret is sent. It is the token, the password, the key or the OAuth client secret."""

    type: Required[Literal["bearer", "basic", "header", "query", "path", "body", "oauth"]]
    name: str  # header, query, path, body: the header, parameter, URL placeholder or field that carries the key
    prefix: str  # header: text before the key, such as "Token "
    username: str  # basic; without it, the secret is "user:password"
    token_url: str  # oauth (client credentials)
    client_id: str  # oauth; without it, the secret is "client_id:client_secret"
    scope: str  # oauth, optional


class EndpointConfig(TypedDict, total=False):
    """The keys that `authentication` reads. The config of any kind that sends HTTP requests is compatible with it."""

    url: ReadOnly[str]
    auth: ReadOnly[Auth]
    secret: ReadOnly[str]
