"""The database, the queue, the channel layer, file storage, the secret key and logging."""

import hashlib
import sys
from pathlib import Path
from typing import Any

from django.core.exceptions import ImproperlyConfigured

from chat.project.settings.environment import DATA_DIR, check_url, env, load_or_create_key, require_extra

_secret_key = env.str("TOOLCHAT_SECRET_KEY", "").strip()
_database_url = env.str("DATABASE_URL", "")
_redis_urls = env.str("REDIS_URL", "").split()
_bucket_name = env.str("TOOLCHAT_S3_BUCKET", "")
_uploads_dir = env.str("TOOLCHAT_UPLOADS_DIR", "")

TOOLCHAT_CLUSTER = bool(_redis_urls)
_cluster_requirements = {
    "DATABASE_URL, naming a PostgreSQL database": _database_url,
    "TOOLCHAT_SECRET_KEY, the same on every node": _secret_key,
    "TOOLCHAT_S3_BUCKET, or TOOLCHAT_UPLOADS_DIR naming a directory shared by all nodes": _bucket_name or _uploads_dir,
}
if TOOLCHAT_CLUSTER and not all(_cluster_requirements.values()):
    _missing_requirements = "".join(
        f"\n  {requirement}" for requirement, value in _cluster_requirements.items() if not value
    )
    raise ImproperlyConfigured(f"REDIS_URL makes this one node of a cluster, which also needs:{_missing_requirements}")
if _secret_key and len(_secret_key) < 32:
    raise ImproperlyConfigured("TOOLCHAT_SECRET_KEY needs 32 characters or more. Make one with: openssl rand -hex 32")
SECRET_KEY = _secret_key or load_or_create_key()

SQLITE: dict[str, Any] = {
    "ENGINE": "chat.core.sqlite",
    "NAME": DATA_DIR / "toolchat.sqlite3",
    "CONN_HEALTH_CHECKS": True,
    "OPTIONS": {
        "transaction_mode": "IMMEDIATE",
        "timeout": 30,
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON",
    },
}
_database: dict[str, Any] = SQLITE
if _database_url:
    check_url("DATABASE_URL", _database_url, "postgresql://user:password@host/name", ("postgres", "postgresql"))
    require_extra("cluster" if TOOLCHAT_CLUSTER else "postgres", "DATABASE_URL", "psycopg")
    _database = env.db_url_config(_database_url, engine="chat.core.postgresql")
    # These detect an unreachable host in 15 seconds. The kernel's defaults take hours.
    _timeouts = {"connect_timeout": 5, "keepalives_idle": 5, "keepalives_interval": 2, "tcp_user_timeout": 15_000}
    _database["OPTIONS"] = _timeouts | _database.get("OPTIONS", {})
# All queries run on bounded thread pools, so each thread can keep its connection.
DATABASES = {"default": {**_database, "CONN_MAX_AGE": None}}

MEDIA_ROOT = Path(_uploads_dir).expanduser().resolve() if _uploads_dir else DATA_DIR / "uploads"
STORAGES: dict[str, Any] = {
    "default": {"BACKEND": "django.core.files.storage.FileSystemStorage"},
    "staticfiles": {"BACKEND": "servestatic.storage.CompressedStaticFilesStorage"},
}
if _bucket_name:
    require_extra("cluster", "TOOLCHAT_S3_BUCKET", "storages", "boto3")
    STORAGES["default"] = {"BACKEND": "chat.storage.s3.S3UploadStorage", "OPTIONS": {"bucket_name": _bucket_name}}

CHANNEL_LAYERS: dict[str, Any] = {"default": {"BACKEND": "chat.core.events.LocalLayer"}}
# A module with `dispatch_run(run_id)`, and the context manager `serve_queue()` that a web process runs inside.
TOOLCHAT_QUEUE = "chat.runs.local_queue"
SERVICE_APPS: list[str] = []

_worker_timeout = env.str("TOOLCHAT_WORKER_TIMEOUT", "") or "15"
if not (_worker_timeout.isdecimal() and 2 <= int(_worker_timeout) <= 250):
    raise ImproperlyConfigured(f"TOOLCHAT_WORKER_TIMEOUT must be from 2 to 250 seconds, not {_worker_timeout!r}.")
TOOLCHAT_WORKER_TIMEOUT = int(_worker_timeout)

if TOOLCHAT_CLUSTER:
    for _url in _redis_urls:
        check_url("REDIS_URL", _url, "redis://host:6379", ("redis", "rediss", "unix"))
    require_extra("cluster", "REDIS_URL", "procrastinate", "redis")
    TOOLCHAT_QUEUE = "chat.runs.cluster.queue"
    SERVICE_APPS += ["chat.runs.cluster", "procrastinate.contrib.django"]
    PROCRASTINATE_AUTODISCOVER_MODULE_NAME = ""
    # Pub/sub ignores Redis's database numbers, so only the prefix keeps two sites on one Redis apart.
    _site_prefix = hashlib.sha256(f"events {_database['NAME']} {_secret_key}".encode()).hexdigest()[:12]
    CHANNEL_LAYERS["default"] = {
        "BACKEND": "chat.core.redis_layer.RedisLayer",
        "CONFIG": {"urls": _redis_urls, "prefix": _site_prefix},
    }
    # For login throttling, which must survive a Redis restart and work during a Redis outage.
    CACHES = {
        "default": {
            "BACKEND": "django.core.cache.backends.db.DatabaseCache",
            "LOCATION": "cluster_cache",
            "OPTIONS": {"MAX_ENTRIES": 100_000},
        }
    }

TOOLCHAT_HANDLERS = env.list("TOOLCHAT_HANDLERS", default=[])
TOOLCHAT_MCP_SERVERS = env.json("TOOLCHAT_MCP_SERVERS", default={})

TOOLCHAT_METRICS_ADDRESS = env.str("TOOLCHAT_METRICS_ADDRESS", "")
SERVICE_MIDDLEWARE = ["chat.runs.metrics.time_requests"] if TOOLCHAT_METRICS_ADDRESS else []

_log_level = env.str("TOOLCHAT_LOG_LEVEL", "").upper() or "WARNING"
_log_format = env.str("TOOLCHAT_LOG_FORMAT", "") or ("text" if sys.stderr.isatty() else "json")
if _log_level not in ("INFO", "WARNING", "ERROR") or _log_format not in ("json", "text"):
    raise ImproperlyConfigured(
        "TOOLCHAT_LOG_LEVEL must be info, warning or error, and TOOLCHAT_LOG_FORMAT json or text."
    )
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "json": {"()": "chat.core.log_formatters.JsonFormatter"},
        "text": {"()": "chat.core.log_formatters.TextFormatter"},
    },
    "handlers": {"console": {"class": "logging.StreamHandler", "formatter": _log_format}},
    # Libraries do not log at INFO: httpx would log URLs, which contain tool arguments.
    "root": {"handlers": ["console"], "level": "ERROR" if _log_level == "ERROR" else "WARNING"},
    "loggers": {
        "chat": {"level": _log_level},
        "tooladmin": {"level": _log_level},
        "django.request": {"level": "ERROR"},
        "psycopg.pool": {"level": "ERROR"},  # it would report every attempt to reconnect
    },
}
