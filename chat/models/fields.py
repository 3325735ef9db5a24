"""A lossless JSON column, and the encryption of stored secrets."""

import base64
from functools import cache
from typing import Any

from cryptography.fernet import Fernet
from django.conf import settings
from django.db import models
from django.utils.crypto import salted_hmac

from chat.core.strict_json import load_trusted, to_json


class JSONTextField(models.Field):
    """Any JSON value in a text column, since `jsonb` reorders keys and refuses NUL."""

    def get_internal_type(self) -> str:
        return "TextField"

    def from_db_value(self, value: str | None, *_: Any) -> Any:
        return None if value is None else load_trusted(value)

    def get_prep_value(self, value: Any) -> str | None:
        return None if value is None else to_json(value)

    def value_to_string(self, obj: models.Model) -> Any:
        return self.value_from_object(obj)


def encrypt_secret(secret: str) -> str:
    return _get_cipher(settings.SECRET_KEY).encrypt(secret.encode()).decode() if secret else ""


def decrypt_secret(ciphertext: str, key: str = "") -> str:
    return _get_cipher(key or settings.SECRET_KEY).decrypt(ciphertext).decode() if ciphertext else ""


@cache
def _get_cipher(key: str) -> Fernet:
    return Fernet(base64.urlsafe_b64encode(salted_hmac("toolchat.secrets", "", key, algorithm="sha256").digest()))
