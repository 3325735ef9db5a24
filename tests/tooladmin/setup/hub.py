"""A loopback mock of Hugging Face that serves a tiny model with random weights in SmolLM2's layout."""

import hashlib
import json
import string
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import ml_dtypes
import numpy as np
import safetensors.numpy

HIDDEN_SIZE = 64
SPECIAL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
TOKENS = [*SPECIAL_TOKENS, *string.ascii_letters, *string.digits, *string.punctuation, "Ġ", "Ċ", "Ġt"]
CONFIG = {
    "max_position_embeddings": 2048,
    "num_hidden_layers": 1,
    "hidden_size": HIDDEN_SIZE,
    "intermediate_size": HIDDEN_SIZE,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "rms_norm_eps": 1e-5,
    "rope_theta": 10000,
    "bos_token_id": 1,
    "eos_token_id": 2,
}


def build_tiny_weights():
    matrices = [f"self_attn.{projection}_proj" for projection in "qkvo"] + [
        f"mlp.{projection}_proj" for projection in ("gate", "up", "down")
    ]
    shapes = {"embed_tokens": (len(TOKENS), HIDDEN_SIZE), "norm": (HIDDEN_SIZE,)}
    shapes |= {f"layers.0.{name}": (HIDDEN_SIZE, HIDDEN_SIZE) for name in matrices}
    shapes |= {f"layers.0.{name}_layernorm": (HIDDEN_SIZE,) for name in ("input", "post_attention")}
    random = np.random.default_rng(0)
    return {
        f"model.{name}.weight": random.normal(size=size).astype(ml_dtypes.bfloat16) for name, size in shapes.items()
    }


def build_tiny_files():
    tokenizer = {
        "added_tokens": [{"id": index} for index in range(len(SPECIAL_TOKENS))],
        "model": {"vocab": {token: index for index, token in enumerate(TOKENS)}, "merges": ["Ġ t"]},
    }
    return {
        "config.json": json.dumps(CONFIG).encode(),
        "tokenizer.json": json.dumps(tokenizer).encode(),
        "model.safetensors": safetensors.numpy.save(build_tiny_weights()),
    }


class MockHub(ThreadingHTTPServer):
    """Returns 403 for a file that is not in `files`. Clear `unblocked` to block the weights halfway."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), HubRequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.reported_sizes, self.downloads = build_tiny_files(), {}, []
        self.unblocked = threading.Event()
        self.unblocked.set()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *exception_info):
        self.unblocked.set()
        self.shutdown()
        self.server_close()


class HubRequestHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.name = self.path.rpartition("/")[2]
        self.body = self.server.files.get(self.name, b"")
        self.send_response(200 if self.body else 403)
        self.send_header("Content-Length", self.server.reported_sizes.get(self.name, len(self.body)))
        self.send_header("ETag", hashlib.sha256(self.body).hexdigest())
        self.send_header("X-Repo-Commit", "1" * 40)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        if self.body:
            self.server.downloads.append(self.name)
        half = len(self.body) // 2
        with suppress(ConnectionError):
            self.wfile.write(self.body[:half])
            if self.name.endswith(".safetensors"):
                self.server.unblocked.wait()
            self.wfile.write(self.body[half:])

    def log_message(self, *arguments):
        pass
