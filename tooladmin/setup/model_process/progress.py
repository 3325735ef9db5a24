"""Reports from the subprocess to the server, as JSON lines."""

import json
import os
from typing import Any

# Libraries also print, so keep a duplicate of stdout for reports and redirect stdout to stderr.
_report_stream = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)


class JobError(Exception):
    """A failure that the server turns into a translated message, from `kind` and `details`."""

    def __init__(self, kind: str, **details: Any) -> None:
        self.kind = kind
        self.details = details


def send_report(**fields: Any) -> None:
    print(json.dumps(fields), file=_report_stream, flush=True)
