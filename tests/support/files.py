"""File references for tests that build turns without storage."""

from functools import partial
from io import BytesIO
from itertools import count

from chat.llm.parts import File

_file_ids = count(1)


def build_file(name, media_type, data, charset=""):
    return File(next(_file_ids), name, media_type, len(data), partial(BytesIO, data), charset)
