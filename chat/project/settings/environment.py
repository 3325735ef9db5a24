"""Directory paths, the secret key file, and validation of environment variables."""

import secrets
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

import environ
from django.core.exceptions import ImproperlyConfigured
from filelock import FileLock

env = environ.Env()

PACKAGE_DIR = Path(__file__).resolve().parents[2]
# The wheel carries templates and static files inside the package; a checkout has them beside it.
IS_INSTALLED = (PACKAGE_DIR / "templates").is_dir()
ASSETS_DIR = PACKAGE_DIR if IS_INSTALLED else PACKAGE_DIR.parent

_default_data_dir = Path.home() / ".toolchat" if IS_INSTALLED else ASSETS_DIR / "data"
DATA_DIR = Path(env.str("TOOLCHAT_DATA_DIR", "") or _default_data_dir).expanduser().resolve()
try:
    DATA_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)
except OSError as error:
    raise ImproperlyConfigured(
        f"The data directory cannot be made: {error}. Set TOOLCHAT_DATA_DIR to another."
    ) from None
KEY_FILE = DATA_DIR / "secret.key"


def load_or_create_key() -> str:
    """Return the key that signs sessions and encrypts secrets. It is generated on the first start."""
    with FileLock(DATA_DIR / "key.lock"):
        if not KEY_FILE.exists():
            temporary_file = KEY_FILE.with_suffix(".new")
            temporary_file.touch(mode=0o600)
            temporary_file.write_text(secrets.token_urlsafe(48))
            temporary_file.replace(KEY_FILE)
    return KEY_FILE.read_text().strip()


def require_extra(extra: str, variable: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        instruction = f"In Toolchat's source directory, run: pip install '.[{extra}]'"
        raise ImproperlyConfigured(f"{variable} needs packages that are not installed. {instruction}")


def check_url(variable: str, value: str, example: str, schemes: tuple[str, ...]) -> None:
    """Raise ImproperlyConfigured if `value` is invalid. The message omits `value`, which may contain a password."""
    with suppress(ValueError):
        url = urlsplit(value)
        if url.scheme in schemes and url.port != 0 and "@" not in url.path + url.fragment:
            return
    raise ImproperlyConfigured(f"{variable} must look like {example}, with signs in a password percent-encoded.")
