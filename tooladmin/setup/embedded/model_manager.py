"""Tracks the running embedded model. A candidate replaces it only after loading successfully."""

import logging
import secrets
import threading
from functools import partial

from django.contrib.auth.models import User
from django.utils.translation import gettext as _

from chat.core.errors import Conflict
from chat.models.fields import decrypt_secret
from tooladmin.models.setup import EmbeddedModel
from tooladmin.setup.embedded.model_catalog import MODEL_SPECS, EmbeddedModelSpec, get_unavailable_reason
from tooladmin.setup.embedded.supervisor import ModelSupervisor
lazy from tooladmin.setup.embedded import provider_records

logger = logging.getLogger(__name__)


class ModelManager:
    def __init__(self) -> None:
        self.current: ModelSupervisor | None = None
        self.candidate: ModelSupervisor | None = None  # downloading, loading or failed
        self.lock = threading.Lock()

    def resume_model(self) -> None:
        record = EmbeddedModel.objects.get()
        if reason := get_unavailable_reason():
            logger.warning("The embedded model is not started. %s", reason)
            return
        if not record.sealed_key:
            logger.warning("The embedded model is not started, as its key was discarded. Choose it in Quick start.")
            return
        key, on_ready = decrypt_secret(record.sealed_key), partial(self._activate_model, None)
        self.current = ModelSupervisor(
            MODEL_SPECS[record.offer], record.path, key, on_ready, record.port, has_loaded=True
        )
        self.current.start()

    def prepare_model(self, author: User, spec: EmbeddedModelSpec, path: str) -> None:
        """Download and load `spec` in the background. Raises Conflict."""
        if reason := get_unavailable_reason():
            raise Conflict(reason)
        with self.lock:
            if self.candidate and self.candidate.progress.stage != "failed":
                raise Conflict(_("Another model is being prepared. Wait for it, or cancel it."))
            self.candidate = ModelSupervisor(
                spec, path, secrets.token_urlsafe(32), partial(self._activate_model, author)
            )
            self.candidate.start()

    def cancel(self) -> None:
        with self.lock:
            if self.candidate:
                self.candidate.stop()
            self.candidate = None

    def stop(self) -> None:
        with self.lock:
            if self.current:
                self.current.stop()
            self.current = None

    def _activate_model(self, author: User | None, supervisor: ModelSupervisor) -> None:
        with self.lock:
            if supervisor is self.current:
                provider_records.update_port(supervisor)
            elif supervisor is self.candidate:
                provider_records.replace_model(author, supervisor)
                if self.current:
                    self.current.stop()
                self.current, self.candidate = supervisor, None


manager = ModelManager()
