"""Downloads and serves one model, and restarts its process after a crash."""

import logging
import socket
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from django.db import connections
from django.utils import translation
from django.utils.translation import gettext as _

from tooladmin.setup.embedded.model_catalog import EmbeddedModelSpec, get_model_name
from tooladmin.setup.embedded.process import ModelProcess, ModelProcessError

logger = logging.getLogger(__name__)

INITIAL_BACKOFF_SECONDS = 0.5
MAX_BACKOFF_SECONDS = 60.0


@dataclass(frozen=True, slots=True)
class Progress:
    stage: str  # downloading, converting, loading, ready or failed
    done: int = 0
    total: int = 0
    failure: str = ""


@dataclass(eq=False)
class ModelSupervisor:
    spec: EmbeddedModelSpec
    path: str  # empty until the model is downloaded
    key: str
    on_ready: Callable[[ModelSupervisor], None]  # called on the supervisor's thread after each load
    port: int = 0
    has_loaded: bool = False  # only a model that has loaded before is restarted after a failure
    progress: Progress = Progress("loading")
    stopped: threading.Event = field(default_factory=threading.Event)
    _process: ModelProcess | None = None
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def name(self) -> str:
        return get_model_name(self.path)

    @property
    def title(self) -> str:
        return self.spec.title if self.spec.repository else Path(self.path).name

    @property
    def base_url(self) -> str:
        return f"http://127.0.0.1:{self.port}/v1"

    def start(self) -> None:
        if not self.path:
            self.progress = Progress("downloading")
        threading.Thread(
            target=self._run_with_restarts, args=[translation.get_language()], name="model", daemon=True
        ).start()

    def stop(self) -> None:
        with self._lock:
            self.stopped.set()
        if self._process:
            self._process.terminate()

    def _run_with_restarts(self, language: str) -> None:
        translation.activate(language)
        backoff_seconds = INITIAL_BACKOFF_SECONDS
        while True:
            started_at = time.monotonic()
            failure = self._run_once()
            if self.stopped.is_set():
                return
            self.progress = Progress("failed", failure=failure)
            logger.warning("Embedded model: %s", failure)
            if time.monotonic() - started_at > MAX_BACKOFF_SECONDS:
                backoff_seconds = INITIAL_BACKOFF_SECONDS
            if not self.has_loaded or self.stopped.wait(backoff_seconds):
                return
            backoff_seconds = min(backoff_seconds * 2, MAX_BACKOFF_SECONDS)

    def _run_once(self) -> str:
        """Block until the model process exits, and return the error message."""
        try:
            self.path = self.path or self._download_model()
            self._serve_model()
        except ModelProcessError as error:
            return str(error)
        except Exception:
            logger.exception("The embedded model could not be set up.")
        return _("Something went wrong. The server's log has the cause.")

    def _download_model(self) -> str:
        with self._spawn_process("downloader", self.spec.build_download_job()) as process:
            while "path" not in (report := process.read_report()):
                self.progress = Progress(**report)
        return report["path"]

    def _serve_model(self) -> None:
        self.progress = Progress("loading")
        self.port = find_free_port(self.port)
        job = {"path": self.path, "name": self.name, "port": self.port, "key": self.key}
        with self._spawn_process("server", job | self.spec.get_server_options()) as process:
            process.read_report()
            try:
                self.on_ready(self)
            finally:
                connections.close_all()
            self.has_loaded, self.progress = True, Progress("ready")
            process.read_report()  # no further report comes, so this blocks until the process exits

    def _spawn_process(self, task: str, job: dict[str, Any]) -> ModelProcess:
        with self._lock:
            if self.stopped.is_set():
                raise ModelProcessError
            self._process = ModelProcess(task, job)
            return self._process


def find_free_port(preferred_port: int) -> int:
    """Return `preferred_port` if it is free, because active runs still use it; otherwise any free port."""
    try:
        listener = socket.create_server(("127.0.0.1", preferred_port))
    except OSError:
        listener = socket.create_server(("127.0.0.1", 0))
    with listener:
        return listener.getsockname()[1]
