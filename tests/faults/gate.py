"""A proxy between a fleet and the S3 server. The campaign itself goes round it, and so can look during a fault."""

import contextlib
import selectors
import socket
import threading
from socketserver import BaseRequestHandler, ThreadingTCPServer

REFUSALS = {"full": (507, "XMinioStorageFull"), "read-only": (403, "AccessDenied")}
# While it is `silent` requests arrive late, and while it is `forgetful` writes are made but get no reply.
TROUBLES = ("unreachable", "silent", "forgetful", *REFUSALS)
WRITES = (b"PUT /", b"POST /", b"DELETE /")


class _Relay(BaseRequestHandler):
    _writing = False  # whether the request in hand is a write

    def handle(self):
        with (
            contextlib.suppress(OSError),
            socket.create_connection(self.server.upstream) as upstream,
            selectors.DefaultSelector() as selector,
        ):
            for one, other in (self.request, upstream), (upstream, self.request):
                one.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                selector.register(one, selectors.EVENT_READ, other)
            while ready := selector.select(120):
                if not all(self._pass(key.fileobj.recv(1 << 16), key.data) for key, _ in ready):
                    return

    def _pass(self, data, to):
        """False ends the connection."""
        trouble = self.server.trouble
        if not data or trouble == "unreachable":
            return False
        if trouble in REFUSALS and data.startswith(WRITES):
            self._refuse(*REFUSALS[trouble])
            return False
        if trouble == "forgetful" and to is self.request and self._writing:
            return False
        if to is not self.request:
            self._writing = data.startswith(WRITES) or (self._writing and not data.startswith((b"GET /", b"HEAD /")))
        while self.server.trouble == "silent":
            self.server.mended.wait(1)
        to.sendall(data)
        return True

    def _refuse(self, status, code):
        body = f"<Error><Code>{code}</Code></Error>"
        head = f"HTTP/1.1 {status} {code}\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n"
        self.request.sendall((head + body).encode())
        self.request.settimeout(5)
        while self.request.recv(1 << 16):  # closing with the body unread would reset the connection
            pass


class Gate(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, address):
        host, port = address.split(":")
        self.upstream, self.trouble, self.mended = (host, int(port)), None, threading.Event()
        super().__init__(("127.0.0.1", 0), _Relay)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @contextlib.contextmanager
    def failing(self, trouble):
        self.mended.clear()
        self.trouble = trouble
        try:
            yield
        finally:
            self.trouble = None
            self.mended.set()
