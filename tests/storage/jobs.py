"""Functions that the pool's tests run in a subprocess."""

import os
import signal


def allocate_memory(source, output, byte_count):
    output.write(source.read())
    return len(bytearray(byte_count))


def block_forever(source, output):
    signal.pause()


def get_environment(source, output):
    return dict(os.environ)
