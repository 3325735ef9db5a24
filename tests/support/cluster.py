"""Web nodes and workers as real processes, on one database and one Redis."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psutil
from websockets.sync.client import connect

from tests.support.process import ApiClient, Node
from tests.support.servers import execute_sql
from tests.support.subprocesses import wait_until

SECRET_KEY = "a key for tests, which every node is given: 0123456789"


def build_environment(database_url, redis_url, directory, **extra_variables):
    shared_variables = {"TOOLCHAT_SECRET_KEY": SECRET_KEY, "TOOLCHAT_UPLOADS_DIR": str(directory / "uploads")}
    return {"DATABASE_URL": database_url, "REDIS_URL": redis_url, **shared_variables, **extra_variables}


class Worker(Node):
    def __init__(self, data_directory, **environment):
        super().__init__(data_directory, "worker", **environment)

    def start(self):
        self.log.write_text("")
        super().start()
        wait_until(self._is_ready, 120)
        return self

    def is_connected_to(self, url):
        connections = psutil.Process(self.process.pid).net_connections()
        return any(connection.raddr and url.endswith(f":{connection.raddr.port}") for connection in connections)

    def _is_ready(self):
        assert self.process.poll() is None, self.log.read_text()[-3000:]
        return "ready" in self.log.read_text()


class Cluster:
    def __init__(self, directory, environment, web_nodes=2, workers=2):
        self.directory, self.environment = directory, environment
        self.web_nodes = [Node(directory / f"web-{index}", **environment) for index in range(web_nodes)]
        self.workers = [Worker(directory / f"worker-{index}", **environment) for index in range(workers)]
        self.nodes = [*self.web_nodes, *self.workers]

    def __enter__(self):
        try:
            self.start_stopped_nodes()
            token = self.web_nodes[0].create_token()
        except BaseException:
            self.__exit__()
            raise
        self.apis = [ApiClient(node, token) for node in self.web_nodes]
        return self

    def __exit__(self, *exc_info):
        for node in self.nodes:
            if node.process:
                node.kill()

    def start_stopped_nodes(self):
        """Start all stopped nodes concurrently."""
        stopped_nodes = [node for node in self.nodes if not node.process or node.process.poll() is not None]
        with ThreadPoolExecutor(len(self.nodes)) as executor:
            list(executor.map(lambda node: node.start(), stopped_nodes))

    def execute_sql(self, statement, *parameters):
        return execute_sql(self.environment["DATABASE_URL"], statement, *parameters)

    def find_connected_worker(self, provider):
        return next(worker for worker in self.workers if worker.is_connected_to(provider.url))


class SocketClient:
    """A conversation's socket, read as a client would."""

    def __init__(self, api, conversation):
        url = api.socket_url(conversation, "?format=json")
        self._exit_stack = ExitStack()
        self.connection = self._exit_stack.enter_context(connect(url, additional_headers=api.headers, proxy=None))
        self.draft, self.error, self.state = "", "", None
        self.read_until(lambda: self.state)

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self._exit_stack.close()

    def read_until(self, predicate):
        while not predicate():
            frame = json.loads(self.connection.recv(timeout=60))
            text = "".join(delta["text"] for delta in frame.get("deltas", []))
            self.draft = text if frame["type"] == "draft" else self.draft + text
            self.error = frame.get("detail", self.error)
            self.state = frame if frame["type"] == "state" else self.state

    def wait_for_status(self, status):
        self.read_until(lambda: (self.state["run"] or {}).get("status") == status)
        return self.state["messages"]
