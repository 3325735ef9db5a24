from collections.abc import Container
from itertools import count

MAX_NAME_LENGTH = 64


def generate_unique_name(base_name: str, existing_names: Container[str]) -> str:
    """Return `base_name`, or it with the first unused suffix _2, _3…, truncated to `MAX_NAME_LENGTH`."""
    suffixes = (f"_{number}" if number > 1 else "" for number in count(1))
    candidates = (base_name[: MAX_NAME_LENGTH - len(suffix)] + suffix for suffix in suffixes)
    return next(name for name in candidates if name not in existing_names)
