"""Serves one GGUF file with llama.cpp, on loopback."""

import ctypes
import os
import signal
import sys
import threading

import xllamacpp

from tooladmin.setup.model_process.progress import send_report

ERRORS_ONLY = 1
PROMPT_CACHE_MIB = 512
PR_SET_PDEATHSIG = 1


def run_job(
    *, path: str, name: str, port: int, key: str, context_tokens: int, temperature: float | None, enable_reasoning: bool
) -> None:
    if sys.platform == "linux":  # loading holds the GIL, which blocks the thread that watches stdin
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    options = xllamacpp.CommonParams()
    options.model.path = path
    options.model_alias = {name}
    options.hostnames = ["127.0.0.1"]
    options.port = port
    options.api_keys = [key]
    options.n_ctx = context_tokens
    options.cache_ram_mib = PROMPT_CACHE_MIB
    options.verbosity = ERRORS_ONLY
    options.offline = True
    options.ui = options.endpoint_slots = False
    if temperature is not None:
        options.sampling.temp = temperature
    if not enable_reasoning:
        options.enable_reasoning = 0
    server = xllamacpp.Server(options)
    try:
        send_report(address=server.listening_address)
        threading.Event().wait()
    finally:
        os._exit(0)  # llama.cpp's shutdown would wait for the active request
