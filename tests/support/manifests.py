"""The shipped Kubernetes manifests, rendered by the real tools."""

import yaml

from tests.services.kubernetes import call
from tests.services.tools import ROOT

DEPLOY = ROOT / "deploy"
CHART = DEPLOY / "helm" / "driftmon"


def read(name):
    return yaml.safe_load((DEPLOY / name).read_text())


def kustomize(folder=DEPLOY / "kustomize" / "example"):
    return list(yaml.safe_load_all(call("kubectl", "kustomize", folder)))


def helm(*settings, name="shop", namespace="prod", values=()):
    flags = [f"--values={file}" for file in (DEPLOY / "helm" / "example-values.yaml", *values)]
    flags += [f"--set={setting}" for setting in settings]
    text = call("helm", "template", name, CHART, "-n", namespace, "--kubeconfig=/dev/null", *flags)
    return [each for each in yaml.safe_load_all(text) if each]


def of_kind(kind, objects):
    return [each for each in objects if each["kind"] == kind]
