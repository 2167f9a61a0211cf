"""The read-only HTTP server."""

import contextlib
import socket
import threading
from collections.abc import Callable, Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, NamedTuple
from urllib.parse import unquote

from monitor.errors import Refused
from monitor.reports.html import CONTENT_SECURITY_POLICY

MAX_CONNECTIONS = 64


class Reply(NamedTuple):
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    status: HTTPStatus = HTTPStatus.OK
    location: str | None = None


Routes = Mapping[str, Callable[[], Reply]]


class _Handler(BaseHTTPRequestHandler):
    server: "Server"
    timeout = 10
    wbufsize = -1  # one write a reply: each system call has to win the interpreter back from the consumer loop

    def do_GET(self) -> None:
        routes = self.server.routes()
        route = routes.get(unquote(self.path.partition("?")[0]))
        paths = f"Not found. Try: {' '.join(routes)}\n"
        reply = route() if route else Reply(paths.encode(), status=HTTPStatus.NOT_FOUND)
        self.send_response(reply.status)
        self.send_header("Content-Type", reply.content_type)
        self.send_header("Content-Length", str(len(reply.body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Content-Security-Policy", CONTENT_SECURITY_POLICY)
        if reply.location:
            self.send_header("Location", reply.location)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(reply.body)

    do_HEAD = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """Scrapes and probes would drown the log."""


class Server(ThreadingTCPServer):
    """When all connections are taken the oldest is dropped, so that slow clients cannot lock out a probe."""

    daemon_threads = True
    allow_reuse_address = True
    request_queue_size = 256

    def __init__(self, address: tuple[str, int], routes: Callable[[], Routes]) -> None:
        self.routes = routes
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        self._open: dict[socket.socket, None] = {}
        self._lock = threading.Lock()
        try:
            super().__init__(address, _Handler)
        except OSError as error:
            where = f"{address[0]}:{address[1]}"
            raise Refused(f"cannot listen on {where}: {error.strerror}. Choose another `http.listen`.") from None

    def start(self) -> None:
        threading.Thread(target=self.serve_forever, name="http", daemon=True).start()

    def process_request(self, request: Any, client_address: Any) -> None:
        with self._lock:
            if len(self._open) >= MAX_CONNECTIONS:
                del self._open[oldest := next(iter(self._open))]
                with contextlib.suppress(OSError):
                    oldest.shutdown(socket.SHUT_RDWR)
            self._open[request] = None
        super().process_request(request, client_address)

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            with contextlib.suppress(OSError):  # the client went away
                super().finish_request(request, client_address)
        finally:
            with self._lock:
                self._open.pop(request, None)
