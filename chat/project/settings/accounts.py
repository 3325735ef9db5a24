"""Authentication: passwords, sign-up, single sign-on and email."""

from typing import Any

from django.core.exceptions import ImproperlyConfigured

from chat.project.settings.environment import env

ACCOUNT_APPS = [
    "chat.accounts",
    "allauth",
    "allauth.account",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.openid_connect",
]
ACCOUNT_MIDDLEWARE = ["allauth.account.middleware.AccountMiddleware", "chat.accounts.preferences.use_browser_timezone"]
AUTHENTICATION_BACKENDS = [
    "allauth.account.auth_backends.AuthenticationBackend",
    # Matches exactly, for existing usernames that differ only in case. allauth signs in neither of those.
    "django.contrib.auth.backends.ModelBackend",
]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{rule}Validator"}
    for rule in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]
LOGIN_URL = ACCOUNT_LOGOUT_REDIRECT_URL = "account_login"
LOGIN_REDIRECT_URL = "/"
PASSWORD_RESET_TIMEOUT = 24 * 3600

TOOLCHAT_OPEN_SIGNUP = env.bool("TOOLCHAT_OPEN_SIGNUP", False)
ACCOUNT_ADAPTER = "chat.accounts.adapters.AccountAdapter"
ACCOUNT_FORMS = {
    "login": "chat.accounts.forms.LoginForm",
    "signup": "chat.accounts.forms.SignupForm",
    "change_password": "chat.accounts.forms.ChangePasswordForm",
    "reset_password": "chat.accounts.forms.ResetPasswordForm",
    "reset_password_from_key": "chat.accounts.forms.NewPasswordForm",
}
ACCOUNT_LOGIN_METHODS = {"username", "email"}
ACCOUNT_SIGNUP_FIELDS = ["username*", "email", "password1*", "password2*"]
ACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_EMAIL_UNKNOWN_ACCOUNTS = False
ACCOUNT_EMAIL_SUBJECT_PREFIX = ""
ACCOUNT_PASSWORD_RESET_TOKEN_GENERATOR = "chat.accounts.password_tokens.RevocableTokenGenerator"
ACCOUNT_LOGIN_ON_PASSWORD_RESET = True
ACCOUNT_SESSION_REMEMBER = True

TOOLCHAT_SENDS_MAIL = bool(env.str("EMAIL_URL", ""))
# django-environ returns the names of Django's former EMAIL_* settings.
_mail = env.email_url_config(env.str("EMAIL_URL", "") or "smtp://")
_mailer_options = {
    "django.core.mail.backends.filebased.EmailBackend": {"file_path": _mail["EMAIL_FILE_PATH"]},
    "django.core.mail.backends.smtp.EmailBackend": {
        "host": _mail["EMAIL_HOST"] or "localhost",
        "port": _mail["EMAIL_PORT"],
        "username": _mail["EMAIL_HOST_USER"],
        "password": _mail["EMAIL_HOST_PASSWORD"],
        "use_tls": _mail.get("EMAIL_USE_TLS"),
        "use_ssl": _mail.get("EMAIL_USE_SSL"),
        "timeout": 10,
    },
}
MAILERS = {"default": {"BACKEND": _mail["EMAIL_BACKEND"], "OPTIONS": _mailer_options.get(_mail["EMAIL_BACKEND"], {})}}
DEFAULT_FROM_EMAIL = env.str("EMAIL_FROM", "toolchat@localhost")

TOOLCHAT_OIDC_DOMAINS = [name.strip().lstrip("@").lower() for name in env.list("TOOLCHAT_OIDC_DOMAINS", default=[])]
SOCIALACCOUNT_ADAPTER = "chat.accounts.sso.SingleSignOnAdapter"
SOCIALACCOUNT_PROVIDERS: dict[str, Any] = {}
if _issuer := env.str("TOOLCHAT_OIDC_ISSUER", "").rstrip("/"):
    if not env.str("TOOLCHAT_OIDC_CLIENT_ID", ""):
        raise ImproperlyConfigured("TOOLCHAT_OIDC_ISSUER is set, so TOOLCHAT_OIDC_CLIENT_ID must be set too.")
    SOCIALACCOUNT_PROVIDERS["openid_connect"] = {
        "APP": {
            "provider_id": "sso",
            "name": env.str("TOOLCHAT_OIDC_NAME", "SSO"),
            "client_id": env.str("TOOLCHAT_OIDC_CLIENT_ID"),
            "secret": env.str("TOOLCHAT_OIDC_CLIENT_SECRET", ""),
            "settings": {"server_url": _issuer, "oauth_pkce_enabled": True},
        }
    }
