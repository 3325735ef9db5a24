"""Measures peak memory, and another user's longest wait, while one member sends or imports large files.

Run `python -m tests.benchmarks.large_files [SCENARIO ...]`. Each scenario gets a fresh server, limited to 1 GB.
"""

import io
import json
import os
import resource
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from tempfile import TemporaryDirectory, TemporaryFile

import psutil
from PIL import Image

from tests.support.images import encode_image
from tests.support.process import ApiClient, Node

MEBIBYTE = 2**20
REPLY = b'data: {"choices":[{"delta":{"content":"Seen."},"finish_reason":"stop"}]}\n\ndata: [DONE]\n\n'


class DiscardingProvider(BaseHTTPRequestHandler):
    """Accepts a request of any size."""

    def do_POST(self):
        remaining_bytes = int(self.headers["Content-Length"])
        while remaining_bytes and (chunk := self.rfile.read(min(remaining_bytes, MEBIBYTE))):
            remaining_bytes -= len(chunk)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(REPLY)

    def log_message(self, *arguments):
        pass


def post_file(api, path, content):
    response = api.http.post(path, files={"file": ("file", content)}, timeout=600)
    assert response.status_code == 201, response.text
    return response.json()["id"]


def complete_turn(api, conversation_id, contents=()):
    attachment_ids = [post_file(api, "attachments/", content) for content in contents]
    run_id = api.post(f"conversations/{conversation_id}/messages/", text="Look", attachments=attachment_ids)["run"]
    assert (run := api.wait_for_run(run_id))["status"] == "completed", run


def send_photos(api, conversation_id):
    """A 4 MB photo in each of 46 turns."""
    photo = encode_image(Image.effect_noise((4000, 3000), 12).convert("RGB"), "JPEG", quality=82)
    for _ in range(46):
        complete_turn(api, conversation_id, [photo])


def send_documents(api, conversation_id):
    """Five messages with ten 20 MB files each, then the export of that chat and its import."""
    document = b"%PDF-" + os.urandom(20 * MEBIBYTE - 5)
    for _ in range(5):
        complete_turn(api, conversation_id, [document] * 10)
    with (
        TemporaryFile() as archive,
        api.http.stream("GET", f"conversations/{conversation_id}/export/archive/") as export,
    ):
        archive.writelines(export.iter_bytes())
        archive.flush()
        post_file(api, "conversations/import/", archive)


def send_large_png(api, conversation_id):
    """An 81-megapixel PNG with an alpha channel."""
    complete_turn(api, conversation_id, [encode_image(Image.new("RGBA", (9000, 9000)), compress_level=1)])


def import_messages(api, conversation_id):
    """An import of 10,000 messages, and a turn in it."""
    parts = [{"kind": "text", "text": "A sentence about the weather in Omsk. " * 25}]
    messages = [
        {"parent": index - 1 if index else None, "role": ("user", "assistant")[index % 2], "parts": parts}
        for index in range(10_000)
    ]
    document = {"format": "toolchat-conversation", "version": 1, "title": "Long", "leaf": 9999, "messages": messages}
    complete_turn(api, post_file(api, "conversations/import/", io.BytesIO(json.dumps(document).encode())))


SCENARIOS = {scenario.__name__: scenario for scenario in (send_photos, send_documents, send_large_png, import_messages)}


def measure_peak_memory(process, stop_event):
    """Return the largest resident size of `process` and its subprocesses together."""
    peak_bytes = 0
    while not stop_event.wait(0.02):
        with suppress(psutil.NoSuchProcess):
            # Until it calls exec, a subprocess has the server's command line and shares its memory.
            children = [child for child in process.children() if child.cmdline() != process.cmdline()]
            peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in (process, *children)))
    return peak_bytes


def measure_longest_write(api, assistant_id, stop_event):
    longest_seconds = 0
    while not stop_event.wait(0.1):
        started_at = time.monotonic()
        api.create_conversation(assistant_id)
        longest_seconds = max(longest_seconds, time.monotonic() - started_at)
    return longest_seconds


def run_scenario(scenario, provider_url):
    with TemporaryDirectory() as data_directory, Node(data_directory) as node, ThreadPoolExecutor() as threads:
        resource.prlimit(node.process.pid, resource.RLIMIT_DATA, (1024 * MEBIBYTE, 1024 * MEBIBYTE))
        admin, member = ApiClient(node), ApiClient(node, node.create_token("member", admin=False))
        assistant_id = admin.add_assistant(provider_url)
        complete_turn(admin, admin.create_conversation(assistant_id))
        stop_event, started_at = threading.Event(), time.monotonic()
        peak_memory = threads.submit(measure_peak_memory, psutil.Process(node.process.pid), stop_event)
        longest_write = threads.submit(measure_longest_write, admin, assistant_id, stop_event)
        try:
            scenario(member, member.create_conversation(assistant_id))
        finally:
            stop_event.set()
        return {
            "seconds": round(time.monotonic() - started_at, 1),
            "peak_memory_mib": peak_memory.result() // MEBIBYTE,
            "longest_wait_ms": round(longest_write.result() * 1000),
        }


if __name__ == "__main__":
    with ThreadingHTTPServer(("127.0.0.1", 0), DiscardingProvider) as provider:
        threading.Thread(target=provider.serve_forever, daemon=True).start()
        for name in sys.argv[1:] or SCENARIOS:
            print(name, run_scenario(SCENARIOS[name], f"http://127.0.0.1:{provider.server_port}/v1"), flush=True)
