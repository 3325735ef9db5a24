"""Checks and changes the key that encrypts stored secrets. It works before a migration, on any version's schema."""

from collections.abc import Iterator
from contextlib import suppress

from cryptography.fernet import InvalidToken
from django.apps import apps
from django.conf import settings
from django.core.management import CommandError
from django.db import connection, transaction

from chat.models.fields import decrypt_secret, encrypt_secret
from chat.project.settings.environment import KEY_FILE

ENCRYPTED_COLUMN_PREFIX = "sealed_"


def require_matching_key() -> None:
    """Raise CommandError if secrets are stored and the key decrypts none of them."""
    ciphertexts = [ciphertext for _, _, ciphertext in _read_ciphertexts()]
    if ciphertexts and all(_decrypt(ciphertext, settings.SECRET_KEY) is None for ciphertext in ciphertexts):
        raise CommandError(
            "The secret key is not the key that the stored secrets were encrypted with. Nothing was changed.\n"
            f"Set TOOLCHAT_SECRET_KEY as it was; without it, the key is read from {KEY_FILE}.\n"
            "To move to the new key, or if the old one is lost, run: toolchat change_key"
        )


@transaction.atomic
def reencrypt_secrets(previous_key: str, discard_unreadable: bool) -> tuple[int, int]:
    """Encrypt every secret with the current key. Return the counts of re-encrypted and discarded secrets."""
    reencrypted_count = discarded_count = 0
    for table, column, ciphertext in list(_read_ciphertexts()):
        if _decrypt(ciphertext, settings.SECRET_KEY) is not None:
            continue
        if (value := _decrypt(ciphertext, previous_key)) is not None:
            reencrypted_count += 1
        elif discard_unreadable:
            discarded_count += 1
        else:
            raise CommandError(
                f"Neither key decrypts a secret in {table}. Nothing was changed. Set TOOLCHAT_PREVIOUS_SECRET_KEY to "
                "the old key or, if it is lost, add --discard and enter the secrets again."
            )
        with connection.cursor() as cursor:
            cursor.execute(
                f"UPDATE {table} SET {column} = %s WHERE {column} = %s", [encrypt_secret(value or ""), ciphertext]
            )
    return reencrypted_count, discarded_count


def _decrypt(ciphertext: str, key: str) -> str | None:
    with suppress(InvalidToken):
        return decrypt_secret(ciphertext, key)
    return None


def _read_ciphertexts() -> Iterator[tuple[str, str, str]]:
    """Yield the table, column and value of every encrypted value."""
    tables = {
        model._meta.db_table
        for model in apps.get_models()
        if any(field.name.startswith(ENCRYPTED_COLUMN_PREFIX) for field in model._meta.fields)
    }
    with connection.cursor() as cursor:
        for table in sorted(tables.intersection(connection.introspection.table_names(cursor))):
            for column, *_ in connection.introspection.get_table_description(cursor, table):
                if column.startswith(ENCRYPTED_COLUMN_PREFIX):
                    cursor.execute(f"SELECT {column} FROM {table} WHERE {column} != ''")
                    yield from [(table, column, ciphertext) for (ciphertext,) in cursor.fetchall()]
