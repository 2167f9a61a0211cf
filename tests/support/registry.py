"""As much of the Schema Registry's REST interface as Confluent's serializers and driftmon use, on loopback."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class MockRegistry:
    def __init__(self):
        self.schemas = []
        self.reads = []
        self.failing_with = None  # an HTTP status
        self.authorization = None  # what a request must carry
        self.has_guids = True  # as newer registries have
        registry = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                status, reply = registry._answer(self)
                body = json.dumps(reply).encode()
                self.send_response(status)
                self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            do_POST = do_GET

            def log_message(self, *args):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    def register(self, subject, body):
        versions = [entry for entry in self.schemas if entry["subject"] == subject]
        for entry in versions:
            if entry["schema"] == body["schema"]:
                return entry
        number = len(self.schemas) + 1
        ids = {"id": number, "guid": str(uuid.UUID(int=number)), "subject": subject, "version": len(versions) + 1}
        self.schemas.append(body | ids)
        return self.schemas[-1]

    def _is_route(self, kind, key):
        return self.has_guids if kind == "guids" else int(key) < 2**31

    def _answer(self, request):
        body = request.rfile.read(int(request.headers.get("Content-Length", 0)))
        if self.failing_with:
            return self.failing_with, {"error_code": 50001}
        if self.authorization and request.headers.get("Authorization") != self.authorization:
            return 401, {"error_code": 401}
        match request.command, *map(unquote, urlsplit(request.path).path.strip("/").split("/")):
            case "POST", "subjects", subject, *_:
                return 200, self.register(subject, json.loads(body))
            case "GET", "schemas", "ids" | "guids" as kind, key if self._is_route(kind, key):
                self.reads.append(key)
                found = [entry for entry in self.schemas if str(entry[kind[:-1]]) == key]
            case "GET", "subjects", subject, "versions", version:
                found = [e for e in self.schemas if (e["subject"], str(e["version"])) == (subject, version)]
            case _:
                return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}
        return (200, found[0]) if found else (404, {"error_code": 40403, "message": "Schema not found"})
