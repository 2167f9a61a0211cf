import os
import shlex
import shutil

import pytest
import yaml

from monitor.config.load import ConfigFile
from tests.services.kubernetes import Refused, api_server, call
from tests.support.manifests import CHART, DEPLOY, helm, kustomize, of_kind
from tests.support.runbook import shell_lines

CLAIM = ("config.store=/data/store", "sharedClaim=models")
SECRETS = ("secret.values.KAFKA_PASSWORD=a: b", "worker.secret.values.DSN=postgresql://db/x")
FORMS = {"sidecar": kustomize, "chart": helm, "chart-with-everything": lambda: helm(*CLAIM, *SECRETS, name="123a")}


def operator_kind(kind):
    """The Prometheus Operator's kinds, without its schemas."""
    plural = kind.lower() + "s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.monitoring.coreos.com"},
        "spec": {
            "group": "monitoring.coreos.com",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


def pods(objects):
    for deployment in of_kind("Deployment", objects):
        template = deployment["spec"]["template"]
        metadata = template["metadata"] | {"name": deployment["metadata"]["name"]}
        yield {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}


def own_container(pod):
    spec = pod["spec"]
    return next(each for each in spec.get("initContainers", []) + spec["containers"] if each["name"] == "driftmon")


def test_a_restricted_namespace_admits_every_object_and_every_pod(tmp_path):
    with api_server(tmp_path) as cluster:
        cluster.apply("default", [operator_kind("PodMonitor"), operator_kind("PrometheusRule")])
        cluster.kubectl("wait", "--for=condition=Established", "--timeout=60s", "crd", "--all")
        for name, render in FORMS.items():
            objects = render()
            cluster.restricted_namespace(name)
            cluster.apply(name, [*objects, *pods(objects)])
            assert len(cluster.kubectl("get", "pods", "-n", name, "-o", "name").split()) == 2
        cluster.apply("sidecar", kustomize(DEPLOY / "grafana"))

        # The runbook's names and labels find these objects.
        lines = [line for line in shell_lines() if line.startswith(("kubectl get", "kubectl rollout"))]
        assert len(lines) == 3
        for line in lines:
            _, *arguments = shlex.split(line.replace("$NS", "sidecar").replace("$MONITOR", "recommender"))
            assert "recommender" in cluster.kubectl(*arguments)

        for pod in pods(kustomize()):
            pod["metadata"]["name"] += "-lax"
            del own_container(pod)["securityContext"]["capabilities"]
            with pytest.raises(Refused, match='violates PodSecurity "restricted'):
                cluster.apply("sidecar", [pod])


@pytest.mark.parametrize("form", FORMS)
def test_each_container_loads_its_config_with_what_its_pod_gives_it(form, tmp_path, monkeypatch):
    objects = FORMS[form]()
    maps = {each["metadata"]["name"]: each["data"] for each in of_kind("ConfigMap", objects)}
    for pod in pods(objects):
        container = own_container(pod)
        environment = {each["name"]: each["value"] for each in container["env"] if "value" in each}
        folder, file = os.path.split(environment["DRIFTMON_CONFIG"])
        mount = next(each for each in container["volumeMounts"] if each["mountPath"] == folder)
        volume = next(each for each in pod["spec"]["volumes"] if each["name"] == mount["name"])
        (tmp_path / file).write_text(maps[volume["configMap"]["name"]][file])
        with monkeypatch.context() as patch:
            # The shared Secret is there, and the worker's is not.
            for name, value in (environment | {"KAFKA_PASSWORD": "secret"}).items():
                patch.setenv(name, value)
            config = ConfigFile(tmp_path / file, None, tuple(a for a in container["args"] if "=" in a)).load()
        assert config.store.startswith(("s3://ml-models/", "/data/"))
        assert config.refit.runner == "worker"
        for port in container.get("ports", []):
            assert config.http.address == ("0.0.0.0", port["containerPort"])


@pytest.mark.parametrize("form", FORMS)
def test_the_pod_monitor_finds_the_watchers_and_only_the_worker_has_its_secret_and_threads(form):
    objects = FORMS[form]()
    assert "MONITOR" not in yaml.safe_dump(objects)
    (scrape,) = (each["spec"] for each in of_kind("PodMonitor", objects))
    ((label, monitor),) = scrape["selector"]["matchLabels"].items()
    (watcher,) = (own_container(pod) for pod in pods(objects) if pod["metadata"]["labels"].get(label) == monitor)
    (worker,) = (own_container(pod) for pod in pods(objects) if label not in pod["metadata"]["labels"])
    assert [port["name"] for port in watcher["ports"]] == [scrape["podMetricsEndpoints"][0]["port"]]

    secrets = [[each["secretRef"]["name"] for each in container["envFrom"]] for container in (watcher, worker)]
    assert secrets == [[f"{monitor}-driftmon"], [f"{monitor}-driftmon", f"{monitor}-driftmon-worker"]]
    threads = next(each for each in worker["env"] if each["name"] == "OPENBLAS_NUM_THREADS")
    assert threads["valueFrom"]["resourceFieldRef"]["resource"] == "limits.cpu"
    for rule in of_kind("PrometheusRule", objects)[0]["spec"]["groups"][0]["rules"]:
        if "alert" in rule:
            assert rule["annotations"]["runbook_url"].startswith("https://wiki.example.com/driftmon/runbook.md#")


def test_the_sidecar_leaves_the_application_as_it_was_and_cannot_hold_it_back():
    before = yaml.safe_load((DEPLOY / "kustomize/example/application.yaml").read_text())["spec"]["template"]["spec"]
    pod = next(pod for pod in pods(kustomize()) if pod["metadata"]["name"] == "recommender")
    sidecar = own_container(pod)
    assert pod["spec"]["containers"] == before["containers"]
    assert (sidecar["restartPolicy"], sidecar["command"]) == ("Always", ["driftmon-sidecar"])
    assert not [key for key in sidecar if key.endswith("Probe")]
    secrets = [each["secretRef"] for each in sidecar["envFrom"]]
    secrets += [each["secret"] for each in pod["spec"]["volumes"] if "secret" in each]
    assert [secret["optional"] for secret in secrets] == [True, True]


@pytest.fixture
def example(tmp_path):
    return shutil.copytree(DEPLOY / "kustomize", tmp_path / "kustomize") / "example"


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_the_component_keeps_the_applications_own_init_containers_and_takes_a_hyphenated_name(example):
    edit(
        example / "application.yaml", "      containers:", "      initContainers: [{name: migrate}]\n      containers:"
    )
    edit(example / "kustomization.yaml", "monitor=recommender", "monitor=fraud-eu")
    objects = kustomize(example)
    assert {each["metadata"]["name"] for each in objects} == {
        "recommender",
        "fraud-eu-driftmon",
        "fraud-eu-driftmon-worker",
    }
    pod = next(pod for pod in pods(objects) if pod["metadata"]["name"] == "recommender")
    assert {each["name"] for each in pod["spec"]["initContainers"]} == {"driftmon", "migrate"}


def test_the_component_needs_a_store(example):
    edit(example / "kustomization.yaml", "- store=", "- other=")
    with pytest.raises(Refused, match=r"data\.store"):
        kustomize(example)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("config.store=null", "config.store is required"),
        ("config.store=/data/store", "the pods cannot share"),
        ("config.source=null", "config.source.kafka is required"),
        ("image.repository=", "image.repository is required"),
        ("secret.values.PIN=123", "PIN must be text"),
    ],
)
def test_the_chart_refuses_values_that_cannot_work(setting, message):
    with pytest.raises(Refused, match=message):
        helm(setting)


def test_the_chart_keeps_large_and_small_numbers_and_references(tmp_path, monkeypatch):
    more = "config: {refit: {max_rows: 2000000}, detect: {false_alarm_rate: 0.00001}, hold_version: '${HOLD}'}"
    (tmp_path / "values.yaml").write_text(more)
    (config_map,) = of_kind("ConfigMap", helm(values=[tmp_path / "values.yaml"]))
    (tmp_path / "config.yaml").write_text(config_map["data"]["config.yaml"])
    monkeypatch.setenv("HOLD", "v7")
    config = ConfigFile(tmp_path / "config.yaml").load()
    assert (config.refit.max_rows, config.detect.false_alarm_rate, config.hold_version) == (2_000_000, 1e-5, "v7")


def test_the_chart_passes_lint():
    values = DEPLOY / "helm/example-values.yaml"
    assert "0 chart(s) failed" in call("helm", "lint", "--strict", "--kubeconfig=/dev/null", "-f", values, CHART)
