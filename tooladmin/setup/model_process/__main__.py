"""Runs one job, read from stdin as a line of JSON, and exits when stdin closes.

The pipe closes however the server exits, so the subprocess never outlives it.
"""

import json
import os
import signal
import sys
import threading
import time
from importlib import import_module

from tooladmin.setup.model_process.progress import JobError, send_report

CLEANUP_TIMEOUT_SECONDS = 2


def exit_with_parent() -> None:
    os.read(0, 1)
    # SIGTERM raises SystemExit, so that `finally` blocks delete partial files, which can be gigabytes.
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(CLEANUP_TIMEOUT_SECONDS)
    os._exit(1)


def main() -> None:
    job = json.loads(sys.stdin.readline())
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    threading.Thread(target=exit_with_parent, daemon=True).start()
    try:
        import_module(f"{__package__}.{sys.argv[1]}").run_job(**job)
    except JobError as error:
        send_report(error_kind=error.kind, **error.details)


main()
