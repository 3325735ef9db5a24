"""The entry point of a pool subprocess. It reads one pickled job from stdin and writes its result to stdout."""

import errno
import os
import pickle
import resource
import signal
import sys
from contextlib import suppress

from chat.storage.errors import InvalidFileError


def run_job(memory_bytes: int, timeout_seconds: int) -> None:
    with suppress(ValueError):  # macOS rejects this limit
        resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, memory_bytes))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core dump would contain the user's file
    signal.alarm(timeout_seconds)  # terminates the process even if the server has exited
    os.nice(5)
    function, source_descriptor, output_descriptor, arguments = pickle.load(sys.stdin.buffer)
    try:
        with os.fdopen(source_descriptor, "rb") as source, os.fdopen(output_descriptor, "wb") as output:
            source.seek(0)
            output.seek(0)
            output.truncate()
            result = function(source, output, *arguments)
    except InvalidFileError as error:
        result = error
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        result = error
    pickle.dump(result, sys.stdout.buffer)


if __name__ == "__main__":
    run_job(*map(int, sys.argv[1:]))
