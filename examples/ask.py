"""Asks a question, prints the answer as it streams, and asks you about each call that needs approval.

TOOLCHAT_TOKEN=… python examples/ask.py "What is the weather in Lisbon?"
"""

import json
import os
import sys
from collections import defaultdict

import httpx
from websockets.sync.client import connect

base_url = os.environ.get("TOOLCHAT_URL", "http://127.0.0.1:8000")
headers = {"Authorization": f"Bearer {os.environ['TOOLCHAT_TOKEN']}"}
client = httpx.Client(base_url=f"{base_url}/api/", headers=headers)
printed_lengths = defaultdict(int)  # characters printed, by model call id
decided_call_ids = set()


def call_api(method: str, path: str, **body: object) -> dict:
    response = client.request(method, path, json=body or None)
    if response.is_error:
        sys.exit(f"{response.status_code}: {response.text}")
    return response.json()


def print_new_text(model_call_id: int, text: str) -> None:
    """Print the suffix of `text` that has not been printed yet."""
    print(text[printed_lengths[model_call_id] :], end="", flush=True)
    printed_lengths[model_call_id] = max(printed_lengths[model_call_id], len(text))


def prompt_for_approval(call: dict) -> None:
    if call["status"] == "awaiting_approval" and call["id"] not in decided_call_ids:
        decided_call_ids.add(call["id"])
        choice = input(f"\nRun {call['name']} with {call['arguments']}? [y/N] ")
        call_api("POST", f"tool-calls/{call['id']}/{'approve' if choice.lower() == 'y' else 'deny'}/")


assistants = call_api("GET", "assistants/")["results"] or sys.exit("No assistant is available to you.")
conversation_id = call_api("POST", "conversations/", assistant=assistants[0]["id"])["id"]
call_api("POST", f"conversations/{conversation_id}/messages/", text=sys.argv[1])

draft = ""
socket_url = f"ws{base_url.removeprefix('http')}/ws/conversations/{conversation_id}/?format=json"
with connect(socket_url, additional_headers=headers, max_size=None) as socket:
    for frame in map(json.loads, socket):
        if frame["type"] in ("draft", "delta"):
            text = "".join(delta["text"] for delta in frame["deltas"] if delta["kind"] == "text")
            draft = text if frame["type"] == "draft" else draft + text
            print_new_text(frame["model_call"], draft)
        elif frame["type"] == "state":
            for reply in frame["messages"][1:]:
                print_new_text(reply["model_call"], reply["text"])
                for call in reply["tool_calls"]:
                    prompt_for_approval(call)
            if frame["run"]["finished_at"]:
                print()
                sys.exit(frame["run"]["error"])
