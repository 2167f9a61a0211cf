"""A real Kubernetes API server and etcd on loopback. With no controllers and no kubelet, objects are only admitted."""

import contextlib
import secrets
import subprocess

import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.services.tools import conda_bin, eventually, free_port

PACKAGES = ("kubernetes-server=1.34", "kubernetes-client=1.34", "kubernetes-helm=4", "etcd", "docker-compose")


def program(name):
    return conda_bin("kubernetes", *PACKAGES) / name


class Refused(Exception):
    pass


def call(name, *arguments, input=None):
    done = subprocess.run([program(name), *arguments], input=input, capture_output=True, text=True, timeout=120)
    if done.returncode:
        raise Refused(done.stderr)
    return done.stdout


class Cluster:
    def __init__(self, folder, port, token):
        self._config = folder / "kubeconfig"
        self._cache = folder / "cache"
        cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": f"{folder}/apiserver.crt"}
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self._config.write_text(yaml.safe_dump(config))

    def kubectl(self, *arguments, input=None):
        return call("kubectl", f"--kubeconfig={self._config}", f"--cache-dir={self._cache}", *arguments, input=input)

    def apply(self, namespace, objects):
        flags = ["--server-side", "--validate=strict", "--warnings-as-errors"]
        self.kubectl("apply", "-n", namespace, *flags, "-f", "-", input=yaml.safe_dump_all(objects))

    def restricted_namespace(self, name):
        labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
        namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}
        self.apply(name, [namespace, {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}}])


@contextlib.contextmanager
def _running(name, log, **flags):
    command = [program(name), *(f"--{flag.replace('_', '-')}={value}" for flag, value in flags.items())]
    with log.open("a") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            yield
        finally:
            process.kill()


@contextlib.contextmanager
def api_server(folder):
    clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    port, token, log = free_port(), secrets.token_hex(), folder / "log"
    (folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
    pem = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    (folder / "key").write_bytes(ec.generate_private_key(ec.SECP256R1()).private_bytes(*pem))
    etcd = _running(
        "etcd",
        log,
        data_dir=folder / "etcd",
        listen_client_urls=clients,
        advertise_client_urls=clients,
        listen_peer_urls=peers,
        initial_advertise_peer_urls=peers,
        initial_cluster=f"default={peers}",
    )
    server = _running(
        "kube-apiserver",
        log,
        etcd_servers=clients,
        bind_address="127.0.0.1",
        advertise_address="127.0.0.1",
        endpoint_reconciler_type="none",
        secure_port=port,
        cert_dir=folder,
        token_auth_file=folder / "tokens",
        authorization_mode="AlwaysAllow",
        service_account_issuer="https://127.0.0.1",
        service_account_key_file=folder / "key",
        service_account_signing_key_file=folder / "key",
        service_cluster_ip_range="10.0.0.0/24",
    )
    with etcd, server:
        cluster = Cluster(folder, port, token)
        eventually(lambda: cluster.kubectl("get", "--raw=/readyz"), 120, lambda: log.read_text()[-2000:], (Refused,))
        yield cluster
