"""The sample shop's database in an export. Its real path depends on the site's data directory."""

from pathlib import Path
from typing import Any

from chat.tools import sample_shop

PORTABLE_URL = f"sqlite:////{sample_shop.FILE_NAME}"


def make_config_portable(config: Any) -> Any:
    is_sample = config.get("database") == f"sqlite:///{sample_shop.get_path()}"
    return config | {"database": PORTABLE_URL} if is_sample else config


def make_config_local(config: Any) -> Any:
    """Point `config` at this site's sample database. An older export has another machine's path."""
    match config:
        case {"database": str(url)} if url.startswith("sqlite:///") and url.endswith(f"/{sample_shop.FILE_NAME}"):
            if not Path(url.removeprefix("sqlite:///")).exists():
                return config | {"database": f"sqlite:///{sample_shop.create_database()}"}
    return config
