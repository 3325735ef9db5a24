"""Django's own settings: apps, hosts, templates and static files."""

import hashlib
from pathlib import Path
from urllib.parse import urlsplit

import rest_framework
from django.core.exceptions import ImproperlyConfigured
from django.utils.csp import CSP

from chat.core.limits import limits
from chat.project.settings.accounts import ACCOUNT_APPS, ACCOUNT_MIDDLEWARE
from chat.project.settings.environment import ASSETS_DIR, DATA_DIR, PACKAGE_DIR, env
from chat.project.settings.infrastructure import SERVICE_APPS, SERVICE_MIDDLEWARE

DEBUG = False

INSTALLED_APPS = [
    "chat.project.apps.ChatConfig",
    "tooladmin",
    *ACCOUNT_APPS,
    *SERVICE_APPS,
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django.forms",
    "django_htmx",
]
MIDDLEWARE = [
    *SERVICE_MIDDLEWARE,
    "chat.project.middleware.GuardMiddleware",
    "django.middleware.security.SecurityMiddleware",
    "django.middleware.csp.ContentSecurityPolicyMiddleware",
    "django.middleware.gzip.GZipMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.locale.LocaleMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    *ACCOUNT_MIDDLEWARE,
]
ROOT_URLCONF = "chat.project.urls"

SECURE_CSP = {
    "default-src": [CSP.SELF],
    "img-src": [CSP.SELF, "blob:"],
    "object-src": [CSP.NONE],
    "frame-src": [CSP.NONE],
    "base-uri": [CSP.NONE],
    "frame-ancestors": [CSP.NONE],
}

PUBLIC_URL = env.str("TOOLCHAT_PUBLIC_URL", "").rstrip("/")
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]"]
if PUBLIC_URL:
    _public_url_parts = urlsplit(PUBLIC_URL)
    if _public_url_parts.scheme not in ("http", "https") or not _public_url_parts.hostname or _public_url_parts.path:
        raise ImproperlyConfigured(f"TOOLCHAT_PUBLIC_URL must look like https://chat.example.com, not {PUBLIC_URL!r}.")
    ALLOWED_HOSTS.append(
        f"[{_public_url_parts.hostname}]" if ":" in _public_url_parts.hostname else _public_url_parts.hostname
    )
    CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
if PUBLIC_URL.startswith("https:"):
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = True
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

# A document of the largest size, after form encoding has tripled it.
DATA_UPLOAD_MAX_MEMORY_SIZE = 3 * max(limits.import_bytes, limits.attachment_bytes) + 2**20
DATA_UPLOAD_MAX_NUMBER_FIELDS = 20_000

FORM_RENDERER = "django.forms.renderers.TemplatesSetting"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [ASSETS_DIR / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
            "libraries": {"ui": "chat.web.template_tags", "accounts": "chat.web.accounts.template_tags"},
        },
    }
]

STATICFILES_DIRS = [ASSETS_DIR / "static"]
# One fingerprint for all files keeps relative module imports working while browsers cache for ever.
_static_files = sorted(path for path in STATICFILES_DIRS[0].rglob("*") if path.is_file())
_fingerprint = hashlib.sha256(b"".join(path.read_bytes() for path in _static_files)).hexdigest()[:10]
STATIC_URL = f"/static/{_fingerprint}/"
STATIC_ROOT = DATA_DIR / "static" / _fingerprint

LANGUAGE_CODE = "en"
LANGUAGES = [("en", "English"), ("ru", "Русский")]
# DRF is not an installed app, so Django would not find the translations of its messages.
LOCALE_PATHS = [PACKAGE_DIR / "project" / "locale", Path(rest_framework.__file__).parent / "locale"]
TIME_ZONE = "UTC"
