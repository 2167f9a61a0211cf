"""A broker with every kind of authentication and with ACLs, the certificates for it, and an OAuth token endpoint."""

import base64
import json
import select
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from socketserver import BaseRequestHandler, ThreadingTCPServer

from tests.services.kafka import Broker

PASSWORD = "correct-horse-battery"
_SECURITY = "org.apache.kafka.common.security"
_LOGINS = {
    "plain": f'plain.PlainLoginModule required user_admin="{PASSWORD}" user_watcher="{PASSWORD}";',
    "scram-sha-256": "scram.ScramLoginModule required;",
    "scram-sha-512": "scram.ScramLoginModule required;",
    "oauthbearer": 'oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="admin";',
}


def _certificate(folder, name, *options, password=None):
    lock = ["-passout", f"pass:{password}"] if password else ["-nodes"]
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-keyout", f"{name}.key", *lock]
    command = ["openssl", "req", "-x509", "-days", "2", "-subj", f"/CN={name}", "-out", f"{name}.crt", *key, *options]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def secure_broker(folder):
    """SSL wants a client certificate, and SASL_SSL does not. `admin` may do anything, and `watcher` nothing yet."""
    signed = ["-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    _certificate(folder, "ca")  # with no key usage, as people make them
    _certificate(folder, "broker", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
    _certificate(folder, "admin", *signed, password=PASSWORD)
    (folder / "broker.pem").write_text((folder / "broker.key").read_text() + (folder / "broker.crt").read_text())
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "ca.crt",
        "listener.name.ssl.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": ",".join(_LOGINS).upper(),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:admin;User:CN=admin",
    }
    for mechanism, login in _LOGINS.items():
        for listener in ("sasl_ssl", "sasl_plaintext"):
            properties[f"listener.name.{listener}.{mechanism}.sasl.jaas.config"] = f"{_SECURITY}.{login}"
    users = [f"--add-scram=SCRAM-SHA-{bits}=[name=admin,password={PASSWORD}]" for bits in (256, 512)]
    return Broker(folder, listeners=("SSL", "SASL_SSL", "SASL_PLAINTEXT"), properties=properties, format_options=users)


def token(seconds=600):
    """An unsigned token for `admin`, which the broker's built-in validator takes."""
    claims = {"sub": "admin", "iat": time.time() - 7200, "exp": time.time() + seconds}
    parts = (base64.urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=") for part in ({"alg": "none"}, claims))
    return b".".join(parts).decode() + "."


class _TokenEndpoint(BaseHTTPRequestHandler):
    def do_POST(self):
        form = self.rfile.read(int(self.headers["Content-Length"]))
        known = self.headers["Authorization"] == f"Basic {base64.b64encode(f'admin:{PASSWORD}'.encode()).decode()}"
        self.send_response(200 if known and form == b"grant_type=client_credentials&scope=kafka" else 401)
        self.end_headers()
        self.wfile.write(json.dumps({"access_token": token(), "expires_in": 600} if known else {}).encode())

    def log_message(self, *_):
        pass


@contextmanager
def recording_proxy(address):
    """Gives its own address, and all the bytes that clients send through it."""
    sent = bytearray()

    class Relay(BaseRequestHandler):
        def handle(self):
            with suppress(OSError), socket.create_connection(tuple(address.split(":"))) as far:
                while data := (end := select.select([self.request, far], [], [])[0][0]).recv(1 << 16):
                    sent.extend(b"" if end is far else data)
                    (self.request if end is far else far).sendall(data)

    with ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"127.0.0.1:{server.server_address[1]}", sent
        server.shutdown()


@contextmanager
def token_endpoint():
    with HTTPServer(("127.0.0.1", 0), _TokenEndpoint) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/token"
        server.shutdown()
