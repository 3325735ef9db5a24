"""Kills the server at random times while clients chat and tools write, then counts lost and repeated work."""

import argparse
import json
import random
import tempfile
import threading
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx

from tests.support.process import ACTIVE_STATUSES, ApiClient, Node
from tests.support.provider import MockCall, MockProvider, MockReply, ThrottledReply, ToolResponse
from tests.support.subprocesses import wait_until

CLIENT_COUNT = 8
QUESTIONS_PER_CHAT = 4


def build_write_reply(request):
    """Each write names its question and round, so a step that executes twice appears as a duplicate."""
    question_index = max(index for index, kind in enumerate(request.kinds) if kind == "user")
    question, result_count = request.history[question_index].text, request.kinds[question_index:].count("result")
    tools = {0: ["write", "approved_write"], 2: ["write"]}.get(result_count, [])
    calls = [MockCall(tool, {"city": f"{question}/{result_count}/{tool}"}) for tool in tools]
    return ThrottledReply(MockReply("Working on it. " * 3, calls=calls, reasoning="Next step.", chunk_size=16), 0.004)


class ChatClient:
    def __init__(self, api, assistant):
        self.api, self.assistant = api, assistant
        self.accepted_messages = []  # (conversation, run, text) for each 202

    def chat_until(self, stop_event):
        while not stop_event.is_set():
            chat = self.retry_request(self.api.create_conversation, self.assistant)
            for _ in range(QUESTIONS_PER_CHAT):
                text = uuid.uuid4().hex
                try:
                    run = self.api.send(chat, text)
                except httpx.TransportError:
                    break  # the message was not acknowledged, though it may have been stored
                self.accepted_messages.append((chat, run, text))
                self.approve_until_finished(chat, run)

    def approve_until_finished(self, chat, run):
        deadline = time.monotonic() + 120
        while (
            time.monotonic() < deadline
            and (status := self.retry_request(self.api.get, f"runs/{run}/")["status"]) in ACTIVE_STATUSES
        ):
            for call in self.retry_request(self.api.get_calls, chat) if status == "awaiting_approval" else []:
                if call["status"] == "awaiting_approval":
                    self.retry_request(self.api.http.post, f"tool-calls/{call['id']}/approve/")
            time.sleep(0.05)

    def retry_request(self, request, *arguments):
        for _ in range(1200):
            with suppress(httpx.TransportError):
                return request(*arguments)
            time.sleep(0.1)
        raise TimeoutError("the server did not restart within 120 seconds")


def run_chaos_test(data_directory, min_kills, min_runs, seed):
    rng = random.Random(seed)
    with MockProvider() as provider, Node(data_directory) as node, ThreadPoolExecutor(CLIENT_COUNT) as executor:
        api, script = ApiClient(node), provider.create_script(default=build_write_reply)
        script.tool_responses = dict.fromkeys(["/write", "/approved_write"], ToolResponse(delay=0.04))
        tools = [api.add_tool(script, "write"), api.add_tool(script, "approved_write", needs_approval=True)]
        protocols = ("chat_completions", "responses", "messages")
        assistants = [api.add_assistant(script.base_url, tools, protocol) for protocol in protocols]
        clients = [ChatClient(api, assistants[index % 3]) for index in range(CLIENT_COUNT)]
        stop_event = threading.Event()
        futures = [executor.submit(client.chat_until, stop_event) for client in clients]
        try:
            kill_count = 0
            while kill_count < min_kills or sum(len(client.accepted_messages) for client in clients) < min_runs:
                # Counted in model requests, so that a slow machine is not killed more often for the same work.
                request_threshold = len(script.requests) + rng.randint(5, 80)
                wait_until(lambda request_threshold=request_threshold: len(script.requests) >= request_threshold, 120)
                time.sleep(rng.uniform(0, 0.1))
                node.restart()
                kill_count += 1
        finally:
            stop_event.set()
        for future in futures:
            future.result()

        accepted_messages = [entry for client in clients for entry in client.accepted_messages]
        chats = {chat for chat, _, _ in accepted_messages}
        messages = [message for chat in chats for message in api.get_messages(chat)]
        stored_texts = {message["text"] for message in messages}
        status_counts = Counter(call["status"] for message in messages for call in message["tool_calls"])
        writes = Counter(request.arguments["city"] for request in script.tool_requests)
        return {
            "kills": kill_count,
            "runs": len(accepted_messages),
            "writes": writes.total(),
            "calls_with_unknown_outcome": status_counts["outcome_unknown"],
            "histories_rejected": len(script.validation_errors),
            "runs_unfinished": sum(api.get(f"runs/{run}/")["status"] != "completed" for _, run, _ in accepted_messages),
            "messages_lost": sum(text not in stored_texts for _, _, text in accepted_messages),
            "writes_repeated": writes.total() - len(writes),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", dest="min_kills", type=int, default=50)
    parser.add_argument("--runs", dest="min_runs", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1)
    with tempfile.TemporaryDirectory() as data_directory:
        print(json.dumps(run_chaos_test(data_directory, **vars(parser.parse_args()))))


if __name__ == "__main__":
    main()
