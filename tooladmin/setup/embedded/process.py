"""Starts a `tooladmin.setup.model_process` subprocess and reads its reports."""

import json
import os
import re
import subprocess
import sys
import tempfile
from contextlib import suppress
from typing import Any, Self

from django.template.defaultfilters import filesizeformat
from django.utils.translation import gettext as _

EXIT_TIMEOUT_SECONDS = 3
LOG_TAIL_BYTES = 8000
LLAMA_ERROR_PATTERN = re.compile(r"^[\d.]+ E (?:\w+ +)?(?:\w+: )?(.+)", re.MULTILINE)


class ModelProcessError(Exception):
    """The subprocess failed. The message is shown to the admin."""


class ModelProcess:
    def __init__(self, task: str, job: dict[str, Any]) -> None:
        self.log = tempfile.TemporaryFile()  # noqa: SIM115  (closed on leaving `with`)
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "tooladmin.setup.model_process", task],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            bufsize=0,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "HF_HUB_DISABLE_TELEMETRY": "1"},
            start_new_session=True,  # active runs need the model while they finish after Ctrl-C
        )
        assert self.process.stdin and self.process.stdout
        self.input, self.output = self.process.stdin, self.process.stdout
        self.input.write(json.dumps(job).encode() + b"\n")  # `ps` would show the key in an argument

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.terminate()
        self.output.close()
        self.log.close()

    def read_report(self) -> dict[str, Any]:
        """Return the next report. Raises ModelProcessError if the subprocess reports an error or exits."""
        if not (line := self.output.readline()):
            raise ModelProcessError(self._describe_exit())
        report = json.loads(line)
        if "error_kind" in report:
            raise ModelProcessError(_format_error(**report))
        return report

    def terminate(self) -> None:
        self.input.close()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(EXIT_TIMEOUT_SECONDS)
        self.process.kill()
        self.process.wait()

    def _describe_exit(self) -> str:
        exit_code = self.process.wait()
        if exit_code == -9:
            return _("The model's process was killed, perhaps for lack of memory.")
        self.log.seek(max(self.log.seek(0, os.SEEK_END) - LOG_TAIL_BYTES, 0))
        log = self.log.read().decode(errors="replace")
        # The cause is in llama.cpp's first error, or in the last line of a Python traceback.
        causes = LLAMA_ERROR_PATTERN.findall(log)[:1] or log.strip().splitlines()[-1:]
        return " ".join([_("The model's process ended with code %d.") % exit_code, *causes])


def _format_error(error_kind: str, **details: Any) -> str:
    if error_kind == "disk_space":
        sizes = {name: filesizeformat(details[name]) for name in ("needed", "free")}
        return _("The model needs %(needed)s in %(folder)s, where only %(free)s is free.") % (
            sizes | {"folder": details["directory"]}
        )
    if error_kind == "http_status":
        return _("Hugging Face refused the download with status %(status)d. This network may not allow it.") % details
    return _("The download from Hugging Face failed: %(detail)s") % details
