"""A node may join a cluster only if it has the same secret key and upload storage as the running nodes."""

from contextlib import AbstractContextManager

from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.core.management import CommandError
from django.utils.crypto import salted_hmac

from chat.core.postgresql import locks
from chat.project.secret_key import require_matching_key

KEY_LOCK_NAMESPACE = locks.LOCK_NAMESPACE + 1  # each node locks the hash of its secret key in this namespace
MARKER_FILE_NAME = "cluster-marker"


def join_cluster() -> AbstractContextManager[None]:
    is_member = False

    def acquire_locks(session: locks.Session) -> None:
        nonlocal is_member
        if not locks.acquire_lock(session, locks.DATABASE_LOCK, shared=True, timeout_seconds=2):
            raise CommandError("A Toolchat server without REDIS_URL is using this database. Stop it first.")
        key_hash = int.from_bytes(salted_hmac("toolchat.cluster", "", algorithm="sha256").digest()[:4]) >> 1
        with locks.hold_lock(session, locks.MEMBERSHIP_LOCK):
            key_hashes = locks.get_locked_keys(session, KEY_LOCK_NAMESPACE)
            if key_hashes - {key_hash}:
                raise CommandError("TOOLCHAT_SECRET_KEY differs from that of the nodes that are running.")
            if not is_member:
                require_matching_key()
                _check_uploads(is_first_node=not key_hashes)
            is_member = locks.acquire_lock(session, (KEY_LOCK_NAMESPACE, key_hash), shared=True)

    return locks.maintain_locks(acquire_locks)


def _check_uploads(is_first_node: bool) -> None:
    try:
        has_marker = default_storage.exists(MARKER_FILE_NAME)
        if is_first_node and not has_marker:
            default_storage.save(MARKER_FILE_NAME, ContentFile(b"A node that joins looks for this file.\n"))
    except Exception as error:  # each storage backend has its own
        raise CommandError(f"Uploads cannot be stored: {error.__cause__ or error}") from None
    if not (is_first_node or has_marker):
        raise CommandError(
            "This node does not see the uploads of the nodes that are running. "
            "Give all of them the same TOOLCHAT_S3_BUCKET, or one shared directory as TOOLCHAT_UPLOADS_DIR."
        )
