"""Real Prometheus and Alertmanager servers. Prometheus is unpacked from Debian's package, so no service starts."""

import contextlib
import json
import shutil
import subprocess
import urllib.parse
import urllib.request

import yaml

from tests.services.tools import eventually, free_port, installed, run_installer, unavailable


def program(name):
    def install(folder):
        folder.mkdir()
        run_installer("env", "-C", folder, "apt-get", "download", "prometheus", "prometheus-alertmanager")
        for package in folder.glob("*.deb"):
            run_installer("dpkg", "-x", package, folder)
            package.unlink()

    return installed("prometheus", install) / "usr" / "bin" / name


def _alertmanager():
    """This one must be installed, since Debian's looks for its templates only where the package puts them."""
    found = shutil.which("prometheus-alertmanager") or shutil.which("alertmanager")
    return found or unavailable("Alertmanager is not on PATH; on Debian: apt-get install prometheus-alertmanager")


def promtool(*arguments, input=None):
    done = subprocess.run([program("promtool"), *arguments], input=input, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Server:
    def __init__(self):
        self.address = f"127.0.0.1:{free_port()}"

    def get(self, path, **parameters):
        url = f"http://{self.address}{path}?{urllib.parse.urlencode(parameters)}"
        with urllib.request.urlopen(url, timeout=30) as reply:
            return reply.read()

    def api(self, path, **parameters):
        return json.loads(self.get(f"/api/{path}", **parameters))


@contextlib.contextmanager
def _serving(binary, folder, config, *flags):
    folder.mkdir()
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    server, log = Server(), folder / "log"
    command = [binary, f"--config.file={folder}/config.yaml", f"--web.listen-address={server.address}", *flags]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            eventually(lambda: process.poll() or server.get("/-/ready"), what=log.read_text, ignoring=(OSError,))
            assert process.poll() is None, log.read_text()
            yield server
        finally:
            process.kill()


def prometheus(folder, config):
    return _serving(program("prometheus"), folder, config, f"--storage.tsdb.path={folder}/data")


def alertmanager(folder, config):
    return _serving(_alertmanager(), folder, config, f"--storage.path={folder}", "--cluster.listen-address=")
