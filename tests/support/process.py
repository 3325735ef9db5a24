"""Toolchat as real processes, driven only through its commands and its API."""

import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import cache
from itertools import count
from pathlib import Path

import httpx

from tests.support.subprocesses import find_free_port, wait_until

MANAGE_COMMAND = (sys.executable, str(Path(__file__).parents[2] / "manage.py"))
WEATHER_SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
ACTIVE_STATUSES = ("queued", "running", "awaiting_approval")
DATABASE_NAME = "toolchat.sqlite3"
_name_counter = count(1)


@cache
def read_migrated_database():
    """Return an empty SQLite database. Migrating takes seconds, so the nodes of one test process share the result."""
    with tempfile.TemporaryDirectory() as directory:
        assert Node(directory).run_command("migrate").returncode == 0
        return (Path(directory) / DATABASE_NAME).read_bytes()


class Node:
    """One `serve` or `worker` process that can be started and killed many times. Keywords set its environment."""

    def __init__(self, data, role="serve", command=MANAGE_COMMAND, **environment):
        self.data, self.role, self.command, self.port = Path(data), role, command, find_free_port()
        self.data.mkdir(parents=True, exist_ok=True)
        self.log = self.data / f"{role}-{self.port}.log"
        self.url = f"http://127.0.0.1:{self.port}"
        inherited_variables = {
            name: value for name, value in os.environ.items() if not name.startswith(("DJANGO_", "DATABASE_"))
        }
        self.environment = {**inherited_variables, "TOOLCHAT_DATA_DIR": str(data), **environment}
        self.process = None

    def start(self, **popen_options):
        self._prepare_database()
        arguments = ["serve", "--port", str(self.port)] if self.role == "serve" else [self.role]
        with self.log.open("ab") as log:
            options = {"env": self.environment, "cwd": self.data, "stdout": log, "stderr": log, **popen_options}
            self.process = subprocess.Popen([*self.command, *arguments], stdin=subprocess.DEVNULL, **options)
        if self.role == "serve":
            with httpx.Client(trust_env=False, verify=False) as http:
                wait_until(lambda: self._is_healthy(http), 90)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.kill()
        self.start()

    def run_command(self, *arguments):
        options = {"env": self.environment, "cwd": self.data, "capture_output": True, "text": True, "timeout": 120}
        return subprocess.run([*self.command, *arguments], **options)

    def create_token(self, name="admin", admin=True):
        self._prepare_database()
        result = self.run_command("token", name, *["--admin"] * admin)
        assert result.returncode == 0, result.stderr
        return result.stdout.split()[-1]

    def create_session_client(self, name="admin"):
        """Return an HTTP client with a session cookie for the user `name`."""
        login_code = f"c = Client(); c.force_login(User.objects.get(username={name!r})); print(c.session.session_key)"
        key = self.run_command("shell", "--command", f"from django.test import Client; {login_code}").stdout.split()[-1]
        return httpx.Client(base_url=self.url, cookies={"sessionid": key}, trust_env=False, timeout=60)

    def __enter__(self):
        return self.start()

    def __exit__(self, *exc_info):
        self.kill()

    def _prepare_database(self):
        """An installed command migrates by itself, so that the first start stays tested."""
        path = self.data / DATABASE_NAME
        if self.command == MANAGE_COMMAND and "DATABASE_URL" not in self.environment and not path.exists():
            path.write_bytes(read_migrated_database())

    def _is_healthy(self, http):
        assert self.process.poll() is None, self.log.read_text()[-3000:]
        with suppress(httpx.TransportError):
            return http.get(f"{self.url}/healthz").status_code == 200
        return False


class ApiClient:
    def __init__(self, node, token=None):
        self.url, self.token = node.url, token or node.create_token()
        self.headers = {"Authorization": f"Bearer {self.token}"}
        # No connection is kept, since the server may be killed between requests.
        options = {"limits": httpx.Limits(max_keepalive_connections=0), "trust_env": False, "verify": False}
        self.http = httpx.Client(base_url=f"{node.url}/api/", headers=self.headers, timeout=60, **options)

    def get(self, path):
        return self._parse_response(self.http.get(path))

    def post(self, path, **body):
        return self._parse_response(self.http.post(path, json=body))

    def add_tool(self, script, name="weather", method="POST", **fields):
        config = {"method": method, "url": f"{script.api_url}/{name}"}
        defaults = {"description": "A tool.", "parameters": WEATHER_SCHEMA, "kind": "http", "needs_approval": False}
        return self.post("tools/", name=name, config=config, **defaults | fields)["id"]

    def add_assistant(self, base_url, tools=(), protocol="chat_completions", **fields):
        name = f"Scripted {next(_name_counter)}"
        provider = self.post("providers/", name=name, protocol=protocol, base_url=base_url, api_key="sk-test")["id"]
        return self.post("assistants/", name=name, provider=provider, model="scripted", tools=tools, **fields)["id"]

    def create_conversation(self, assistant):
        return self.post("conversations/", assistant=assistant)["id"]

    def send(self, conversation, text="Go"):
        return self.post(f"conversations/{conversation}/messages/", text=text)["run"]

    def wait_for_run(self, run, pending_statuses=("queued", "running"), timeout_seconds=60):
        return wait_until(
            lambda: (state := self.get(f"runs/{run}/"))["status"] not in pending_statuses and state, timeout_seconds
        )

    def get_messages(self, conversation):
        return self.get(f"conversations/{conversation}/messages/")["results"]

    def get_calls(self, conversation):
        return [call for message in self.get_messages(conversation) for call in message["tool_calls"]]

    def socket_url(self, conversation, query=""):
        return f"ws{self.url[4:]}/ws/conversations/{conversation}/{query}"

    def _parse_response(self, response):
        assert response.is_success, f"{response.request.url}: {response.status_code} {response.text[:500]}"
        return response.json() if response.content else None
