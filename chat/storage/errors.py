"""The exceptions of jobs in the subprocess pool."""


class InvalidFileError(Exception):
    """A parser rejected its input. The caller translates `code` into a message that takes `parameters`."""

    def __init__(self, code: str, parameters: dict[str, object] | None = None) -> None:
        super().__init__(code, parameters)
        self.code = code
        self.parameters = parameters or {}


class SubprocessError(Exception):
    """A job raised an unexpected exception, crashed, or exceeded its memory limit or timeout."""
