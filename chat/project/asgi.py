"""The whole server as one ASGI application: static files, views and sockets."""

import shutil
from importlib import import_module

from channels.routing import ProtocolTypeRouter, URLRouter
from django.conf import settings
from django.core.management import call_command
from django.urls import path
from filelock import FileLock
from servestatic import ServeStaticASGI

from chat.project.asgi_handler import PooledHandler
from chat.web.socket.consumer import ConversationConsumer

# django-htmx ships two versions of htmx and their extensions. Compressing those would delay each first start.
UNUSED_STATIC_FILES = ["django_htmx/ext/*", "htm*-4*.js", "htmx-2.js"]


def collect_static_files() -> None:
    """Collect and compress the static files, once per fingerprint."""
    marker_file = settings.STATIC_ROOT.with_suffix(".ready")
    with FileLock(settings.DATA_DIR / "static.lock"):
        if not marker_file.exists():
            shutil.rmtree(settings.STATIC_ROOT.parent, ignore_errors=True)
            call_command("collectstatic", interactive=False, verbosity=0, ignore_patterns=UNUSED_STATIC_FILES)
            marker_file.touch()


def build_application() -> ProtocolTypeRouter:
    collect_static_files()
    import_module(settings.ROOT_URLCONF)  # now, so that the first request does not pay for it
    http_application = ServeStaticASGI(
        PooledHandler(), settings.STATIC_ROOT, settings.STATIC_URL, immutable_file_test="."
    )
    socket_router = URLRouter([path("ws/conversations/<int:pk>/", ConversationConsumer.as_asgi())])
    return ProtocolTypeRouter({"http": http_application, "websocket": socket_router})
