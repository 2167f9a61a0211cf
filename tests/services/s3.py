"""A real S3 server on loopback: MinIO, which honours create-if-absent."""

import os
import subprocess
import urllib.request
import uuid

import pytest

from tests.services.tools import conda_bin, eventually, free_port


class S3Server:
    def __init__(self, folder):
        self.folder = folder
        self.address = f"127.0.0.1:{free_port()}"
        self.process = None
        self.env = {
            "AWS_ENDPOINT_URL": f"http://{self.address}",
            "AWS_ACCESS_KEY_ID": "driftmon-tests",
            "AWS_SECRET_ACCESS_KEY": "only-for-loopback",
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_METADATA_ENDPOINT": f"http://{self.address}",
        }
        (folder / "data").mkdir(parents=True)

    def start(self):
        program = conda_bin("minio", "minio-server>=2025.01") / "minio"
        settings = {
            "HOME": str(self.folder),
            "MINIO_ROOT_USER": self.env["AWS_ACCESS_KEY_ID"],
            "MINIO_ROOT_PASSWORD": self.env["AWS_SECRET_ACCESS_KEY"],
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CALLHOME_ENABLE": "off",
            "MINIO_CI_CD": "on",  # no large buffers up front
        }
        log = self.folder / "log"
        with log.open("a") as output:
            command = [program, "server", "--quiet", "--address", self.address, self.folder / "data"]
            self.process = subprocess.Popen(command, env=settings, stdout=output, stderr=output)
        eventually(self._ready, what=log.read_text, ignoring=(OSError,))

    def stop(self):
        self.process.kill()
        self.process.wait()

    def bucket(self):
        """A new, empty bucket. To a server with one drive, each folder is one."""
        name = f"test-{uuid.uuid4().hex[:12]}"
        (self.folder / "data" / name).mkdir()
        return f"s3://{name}"

    def _ready(self):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{self.address}/minio/health/cluster", timeout=2) as reply:
            return reply.status == 200


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """The server, with the AWS_* variables pointing at it. A test that stops it starts it again."""
    server = S3Server(tmp_path_factory.mktemp("s3"))
    server.start()
    os.environ.update(server.env)
    yield server
    server.stop()
