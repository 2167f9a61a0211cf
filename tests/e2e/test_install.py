"""The demo, from each way of installing, in a clean environment outside the checkout."""

import subprocess
import sys

import pytest

from tests.services.tools import ROOT, run_installer, unavailable
from tests.support.daemon import Project

STORY = ["v1  healthy", "v1  drifted", "travel_minutes", "v2 is promoted", "50,000 projections match", "healthy on v2"]


def assert_tells_the_story(output):
    at = 0
    for words in STORY:
        assert words in output[at:], output
        at = output.index(words, at)


def wheel(folder):
    run_installer(sys.executable, "-m", "build", "--wheel", "--outdir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(_):
    if not (ROOT / ".git").exists():
        unavailable("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.timeout(900)
@pytest.mark.parametrize("package", [wheel, git_url])
def test_the_demo_runs_as_installed(tmp_path, package):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    pip = [sys.executable, "-m", "pip", "--python", tmp_path / "env/bin/python", "install", "--no-compile"]
    run_installer(*pip, "-c", ROOT / "requirements/runtime.txt", package(tmp_path))
    for command in ["--version"], ["demo"], ["fit", "a.csv"], ["report"]:
        (tmp_path / "a.csv").write_text("x,y\n-3,9\n-1,7\n1,13\n3,11\n")
        done = subprocess.run([tmp_path / "env/bin/driftmon", *command], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        if command == ["demo"]:
            assert_tells_the_story(done.stdout)


def test_the_demo_runs_through_a_broker_and_tidies_up(kafka, tmp_path):
    assert_tells_the_story(Project(tmp_path).run("demo", "--kafka", kafka.address).stdout)
    assert not [topic for topic in kafka.topics() if "demo" in topic]
