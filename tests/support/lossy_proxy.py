"""A TCP proxy on loopback that can discard traffic in either direction without closing the connection."""

import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit


class LossyProxy:
    def __init__(self, target_url):
        self._target = ("127.0.0.1", urlsplit(target_url).port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = [self._listener]
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.restore()

    def __enter__(self):
        threading.Thread(target=self._accept_connections, daemon=True).start()
        return self

    def __exit__(self, *exc_info):
        for connection in self._sockets:
            with suppress(OSError), connection:
                connection.shutdown(socket.SHUT_RDWR)

    def drop_all(self):
        self._should_drop = lambda request, is_response: True

    def drop_responses(self, *markers):
        """Forward all requests, but discard the response to each whose request line contains one of `markers`."""
        self._should_drop = lambda request, is_response: is_response and any(marker in request for marker in markers)

    def restore(self):
        self._should_drop = lambda request, is_response: False

    def _accept_connections(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                server = socket.create_connection(self._target)
                self._sockets += [client, server]
                connection_state = {"request_line": ""}
                for arguments in (client, server, connection_state, False), (server, client, connection_state, True):
                    threading.Thread(target=self._forward, args=arguments, daemon=True).start()

    def _forward(self, source, destination, connection_state, is_response):
        is_broken = False  # a stream with a gap cannot resume
        with suppress(OSError):
            while chunk := source.recv(65536):
                if not is_response and b" HTTP/1.1\r\n" in chunk:
                    connection_state["request_line"] = chunk.partition(b"\r\n")[0].decode()
                is_broken = is_broken or self._should_drop(connection_state["request_line"], is_response)
                if not is_broken:
                    destination.sendall(chunk)
            if not is_broken:
                destination.shutdown(socket.SHUT_WR)
