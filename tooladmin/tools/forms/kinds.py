"""One form for each tool kind's config. Every config that passes validation can be shown in its form."""

from collections.abc import Iterator
from typing import Any, ClassVar, get_args

from django import forms
from django.conf import settings
from django.utils.translation import gettext_lazy as _

from chat.llm.parts import Json
from chat.models import Secret
from chat.tools import handlers
from chat.tools.kinds import KINDS
from chat.tools.kinds.http.config import Method
from chat.tools.kinds.http.request import PLACEHOLDER
from chat.tools.kinds.sql import query
from chat.tools.kinds.sql.kind import CALLER_PARAMETERS, DEFAULT_MAX_ROWS
from tooladmin.common.form_fields import JsonField
from tooladmin.common.names import generate_unique_name
from tooladmin.tools.forms.fields import build_choice_field, build_code_field, build_code_textarea, build_secret_field
from tooladmin.tools.forms.rows import FilledRow, FilledRows, PlacementRow, PlacementRows

AUTH_TYPES = [
    ("", _("None")),
    ("bearer", _("Bearer token")),
    ("header", _("API key in a header")),
    ("query", _("API key in the query")),
    ("path", _("API key in the path, at a {placeholder}")),
    ("body", _("API key in the body")),
    ("basic", _("User name and password")),
    ("oauth", _("OAuth client credentials")),
]
AUTH_DETAILS = {
    "header": ("name", "prefix"),
    "query": ("name",),
    "path": ("name",),
    "body": ("name",),
    "basic": ("username",),
    "oauth": ("token_url", "client_id", "scope"),
}
BODY_FORMATS = [("", "JSON"), ("form", _("Form")), ("multipart", _("Multipart form")), ("text", _("Plain text"))]


def _build_choices(names: Any) -> list[tuple[str, str]]:
    return [(name, name) for name in names]


class ConfigForm(forms.Form):
    """Fields in `required_keys` and `optional_keys` map to config keys. A blank optional one is omitted."""

    required_keys: ClassVar[tuple[str, ...]] = ()
    optional_keys: ClassVar[tuple[str, ...]] = ()

    def __init__(self, data: Any = None, config: Json | None = None, *, secret_prefix: str = "") -> None:
        super().__init__(data, initial=self.build_initial(config or {}))
        self.secret_prefix = secret_prefix

    def build_initial(self, config: Json) -> Json:
        return dict(config)

    def to_config(self) -> Json:
        optional_values = {
            key: self.cleaned_data[key] for key in self.optional_keys if self.cleaned_data[key] not in ("", None, [])
        }
        return {key: self.cleaned_data[key] for key in self.required_keys} | optional_values

    def get_field_errors(self) -> Iterator[tuple[str, forms.ValidationError]]:
        for name, errors in self.errors.as_data().items():
            yield from ((self.add_prefix(name), error) for error in errors)

    def get_referenced_parameters(self) -> list[str]:
        """Return the names of the parameters that the config refers to."""
        return []

    @property
    def entered_secret(self) -> str:
        return self.cleaned_data.get("secret_value", "")


class SecretForm(ConfigForm):
    secret = forms.CharField(label=_("Secret"), required=False, widget=forms.Select)
    secret_value = build_secret_field(
        _("Value"), help_text=_("Never shown again. Leave it blank to keep a stored one.")
    )

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.fields["secret"].widget.choices = self._get_secret_choices

    def _get_secret_choices(self) -> list[tuple[str, Any]]:
        labels = {name: f"{name} · {origin}" for name, origin in Secret.objects.values_list("name", "origin")}
        if (selected_name := self["secret"].value()) and selected_name not in labels:
            labels[selected_name] = _("%(name)s (not entered yet)") % {"name": selected_name}
        return [("", _("A new secret")), *sorted(labels.items())]

    def to_config(self) -> Json:
        name = self.cleaned_data["secret"]
        if self.entered_secret and not name:
            name = generate_unique_name(
                f"{self.secret_prefix}_secret", set(Secret.objects.values_list("name", flat=True))
            )
        return super().to_config() | ({"secret": name} if name else {})


class AuthForm(SecretForm):
    auth_type = build_choice_field(_("Authentication"), AUTH_TYPES)
    auth_name = build_code_field(_("Name of the header, parameter or placeholder"), "X-API-Key")
    auth_prefix = build_code_field(_("Text before the key"), strip=False)
    auth_username = build_code_field(_("User name"), help_text=_("Leave it blank if the secret is user:password."))
    auth_token_url = build_code_field(_("Token URL"), "https://auth.example.com/oauth/token")
    auth_client_id = build_code_field(
        _("Client ID"), help_text=_("Leave it blank if the secret is client_id:client_secret.")
    )
    auth_scope = build_code_field(_("Scope"))

    def build_initial(self, config: Json) -> Json:
        auth = config.get("auth") or ({"type": "bearer"} if config.get("secret") else {})
        return super().build_initial(config) | {f"auth_{key}": value for key, value in auth.items()}

    def clean(self) -> None:
        if not self.cleaned_data.get("auth_type"):
            self.cleaned_data |= {"secret": "", "secret_value": ""}

    def to_config(self) -> Json:
        if not (scheme := self.cleaned_data["auth_type"]):
            return super().to_config()
        details = {key: self.cleaned_data[f"auth_{key}"] for key in AUTH_DETAILS.get(scheme, ())}
        return super().to_config() | {"auth": {"type": scheme} | {key: text for key, text in details.items() if text}}


class HttpForm(AuthForm):
    prefix = "http"
    required_keys = ("method", "url")
    optional_keys = ("body", "content_type", "optional_body", "select")

    method = build_choice_field(_("Method"), _build_choices(get_args(Method)))
    url = build_code_field(_("Address"), "https://api.example.com/orders/{order_id}")
    body = build_choice_field(_("Body format"), BODY_FORMATS)
    content_type = build_code_field(_("Content type"), help_text=_("Only if it is not the format's usual one."))
    optional_body = forms.BooleanField(label=_("Send no body if the call has no body arguments"), required=False)
    select = build_code_textarea(
        _("Trim the response"),
        1,
        "items[:10].{id: id, title: title}",
        help_text=_("A JMESPath expression. The model sees only what it selects."),
    )

    def __init__(self, data: Any = None, config: Json | None = None, **options: Any) -> None:
        super().__init__(data, config, **options)
        placements = [PlacementRow.build_initial(*item) for item in self.initial.get("arguments", {}).items()]
        filled = [FilledRow.build_initial(entry) for entry in self.initial.get("filled", ())]
        self.placements = PlacementRows(data, prefix="http-arguments", initial=placements)
        self.filled = FilledRows(data, prefix="http-filled", initial=filled)

    def clean_optional_body(self) -> bool | None:
        return self.cleaned_data["optional_body"] or None

    def get_field_errors(self) -> Iterator[tuple[str, forms.ValidationError]]:
        yield from super().get_field_errors()
        for rows in (self.placements, self.filled):
            row_errors = (error for row in rows.errors for errors in row.as_data().values() for error in errors)
            yield from ((rows.prefix, error) for error in (*rows.non_form_errors().as_data(), *row_errors))

    def to_config(self) -> Json:
        row_values = {
            "arguments": {
                row.cleaned_data["argument"]: row.to_config() for row in self.placements.get_active_rows("argument")
            },
            "filled": [row.to_config() for row in self.filled.get_active_rows("name")],
        }
        return super().to_config() | {key: value for key, value in row_values.items() if value}

    def get_referenced_parameters(self) -> list[str]:
        config = self.to_config()
        entries = (*config.get("arguments", {}).values(), *config.get("filled", ()))
        supplied_names = {entry.get("name") for entry in entries if entry.get("place") == "path"}
        return [name for name in PLACEHOLDER.findall(config["url"]) if name not in supplied_names]


class SqlForm(SecretForm):
    prefix = "sql"
    required_keys = ("database", "query")
    optional_keys = ("max_rows",)

    database = build_code_field(
        _("Database"),
        "postgresql://reader@db.internal:5432/shop",
        help_text=_("postgresql://user@host:5432/name or sqlite:////path/to/file.db"),
    )
    query = build_code_textarea(
        _("SQL query"),
        6,
        "SELECT status, total FROM orders WHERE id = :order_id",
        help_text=_("Read-only. :name binds a parameter; :caller_id, :caller_name and :caller_email bind the user."),
    )
    max_rows = forms.IntegerField(
        label=_("Most rows"), required=False, widget=forms.NumberInput({"placeholder": DEFAULT_MAX_ROWS})
    )

    def get_referenced_parameters(self) -> list[str]:
        return [name for name in query.get_parameter_names(self.cleaned_data["query"]) if name not in CALLER_PARAMETERS]


class McpServerForm(AuthForm):
    prefix = "mcp"
    optional_keys = ("url", "server")

    auth_type = build_choice_field(_("Authentication"), [choice for choice in AUTH_TYPES if choice[0] != "body"])
    server = build_choice_field(
        _("Server"), lambda: [("", _("At an address")), *_build_choices(settings.TOOLCHAT_MCP_SERVERS)]
    )
    url = build_code_field(_("Address"), "https://mcp.example.com/mcp", help_text=_("A streamable HTTP endpoint."))

    def clean(self) -> None:
        if self.cleaned_data.get("server"):
            self.cleaned_data |= {"url": "", "auth_type": ""}
        super().clean()


class McpForm(McpServerForm):
    required_keys = ("tool", "fingerprint")

    tool = forms.CharField(required=False, strip=False, widget=forms.HiddenInput)
    fingerprint = forms.CharField(required=False, widget=forms.HiddenInput)


class PythonForm(ConfigForm):
    prefix = "python"
    required_keys = ("handler",)

    handler = build_choice_field(_("Handler"), lambda: _build_choices(handlers.get_handlers()))

    def get_referenced_parameters(self) -> list[str]:
        handler = handlers.get_handlers().get(self.cleaned_data["handler"])
        return handler.build_definition().parameters.get("required", []) if handler else []


class WebForm(ConfigForm):
    prefix = "web"
    optional_keys = ("trusted_hosts",)

    trusted_hosts = build_code_textarea(
        _("Hosts to read without approval"),
        3,
        "*.wikipedia.org",
        help_text=_("One a line. Any other address needs the user's approval, unless the user typed it."),
    )

    def build_initial(self, config: Json) -> Json:
        return {"trusted_hosts": "\n".join(config.get("trusted_hosts", ()))}

    def clean_trusted_hosts(self) -> list[str]:
        return self.cleaned_data["trusted_hosts"].replace(",", " ").split()

    def get_referenced_parameters(self) -> list[str]:
        return ["url"]


class JsonConfigForm(ConfigForm):
    """The form of a kind that has none in `CONFIG_FORMS`, so that a new kind needs no dashboard code."""

    config = JsonField(label=_("Configuration"))
    secret_value = build_secret_field(_("Secret"))

    def __init__(self, kind: str, *args: Any, **options: Any) -> None:
        self.prefix = kind
        self.kind_label = KINDS[kind].label
        super().__init__(*args, **options)

    def build_initial(self, config: Json) -> Json:
        return {"config": config}

    def to_config(self) -> Json:
        return dict(self.cleaned_data["config"])


CONFIG_FORMS: dict[str, type[ConfigForm]] = {
    "http": HttpForm,
    "sql": SqlForm,
    "mcp": McpForm,
    "python": PythonForm,
    "web": WebForm,
}


def build_config_form(kind: str, data: Any = None, **options: Any) -> ConfigForm:
    return CONFIG_FORMS[kind](data, **options) if kind in CONFIG_FORMS else JsonConfigForm(kind, data, **options)
