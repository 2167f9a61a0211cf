"""fit, import, score, backtest and report, as a user runs them."""

import json
import pickle
import re
import subprocess
import sys

import numpy as np
import pytest
from sklearn.decomposition import PCA

import monitor
from monitor.cli.demo.orders import NAMES
from tests.support.daemon import DRIFTMON, Project
from tests.support.traffic import Traffic, fitted_project, write_csv


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    project, traffic = fitted_project(tmp_path_factory.mktemp("fitted")), Traffic()
    history = np.concatenate([traffic.values(300), traffic.values(700, drifted=True), traffic.values(350)])
    write_csv(project.folder / "history.csv", history)
    return project


def test_fit_and_score_give_the_worked_answers(tmp_path):
    project = Project(tmp_path)
    (tmp_path / "a.csv").write_text("x,y\n-3,9\n-1,7\n1,13\n3,11\n")
    (tmp_path / "b.csv").write_text("y,x\n8,2\n110,100\nabc,1\n")
    fit = project.json("fit", "a.csv", "--components", 1, "--scale", "none")
    assert (fit["version"], fit["features"], fit["k"], fit["pinned"]) == ("v1", ["x", "y"], 1, True)
    assert fit["explained_variance_ratio"] == pytest.approx([0.8])
    near, far, bad = project.json_lines("score", "b.csv")
    assert (near["error"], far["error"], far["t2"]) == pytest.approx((8, 0, 1875), rel=1e-6, abs=1e-6)
    assert far["projection"] == pytest.approx([100 * 2**0.5])
    assert bad == {"error": None, "t2": None, "projection": None, "invalid": "not_a_number", "feature": "y"}
    done = project.run("score", "b.csv")
    header, first, _, last = done.stdout.splitlines()
    assert (header, float(first.split(",")[0]), last) == ("error,t2,invalid,missing", 8, ",,not_a_number,")
    assert "could not be scored" in done.stderr
    (tmp_path / "c.jsonl").write_text('{"x":2,"y":8}\n{"x":2,"z":8}\n')
    assert [line.get("missing") for line in project.json_lines("score", "c.jsonl")] == [None, ["y"]]
    done = project.run("score", "c.jsonl")
    assert [line[-3:] for line in done.stdout.splitlines()[1:]] == [",,0", ",,1"]
    assert "1 rows lack a feature" in done.stderr


def test_a_later_fit_is_pinned_only_when_asked(tmp_path):
    project = fitted_project(tmp_path)
    assert "driftmon promote v2" in project.run("fit", "train.csv", "--components", "0.8").stdout
    assert monitor.load(project.store).version == "v1"
    assert "v3 is pinned" in project.run("fit", "train.csv", "--exclude", "tip_percent", "--promote").stdout
    assert monitor.load(project.store).features.names == NAMES[:-1]


def test_backtest_shows_what_would_have_happened_and_changes_nothing(fitted):
    before = sorted(fitted.store.rglob("*"))
    windows = fitted.json_lines("backtest", "history.csv")
    assert [(window["start"], window["rows"]) for window in windows] == [(100 * i, 100) for i in range(13)]
    assert [window["state"] for window in windows] == ["healthy"] * 5 + ["drifted"] * 7 + ["healthy"]
    assert ["error" in window["exceeded"] for window in windows] == [False] * 3 + [True] * 7 + [False] * 3
    assert set(windows[5]["top_features"][:2]) == {"travel_minutes", "delivery_fee"}
    actions = {i: window["actions"] for i, window in enumerate(windows) if window["actions"]}
    assert actions == {5: ["alert", "request a refit"], 8: ["refit"], 12: ["resolve"]}
    table = fitted.run("backtest", "history.csv")
    assert len(table.stdout.splitlines()) == 14
    assert "6 healthy, 7 drifted; the last 50 rows fill no window" in table.stderr
    assert sorted(fitted.store.rglob("*")) == before


def test_backtest_windows_follow_a_time_column(fitted):
    write_csv(fitted.folder / "timed.csv", np.column_stack([np.arange(1000), Traffic().values(1000)]), ("at", *NAMES))
    windows = fitted.json_lines("backtest", "timed.csv", "--time", "at", "--set", "window.seconds=299")
    assert [window["rows"] for window in windows] == [300, 300, 300, 100]


@pytest.mark.parametrize("suffix", ["npz", "json"])
def test_an_imported_model_projects_as_the_original(tmp_path, suffix):
    project, values = Project(tmp_path), Traffic().values(2000)
    write_csv(tmp_path / "reference.csv", values[:, ::-1], NAMES[::-1])
    original = PCA(4).fit(values)
    np.savez(tmp_path / "pca.npz", mean_=original.mean_, components_=original.components_, feature_names_in_=NAMES)
    arrays = {"mean": original.mean_.tolist(), "components": original.components_.tolist(), "features": NAMES}
    (tmp_path / "pca.json").write_text(json.dumps(arrays), "utf-8-sig")
    assert project.json("import", f"pca.{suffix}", "reference.csv")["k"] == 4
    np.testing.assert_allclose(monitor.load(project.store).transform(values), original.transform(values), atol=1e-9)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["fit", "absent.csv"], "absent.csv"),
        (["fit", "train.csv", "--components", "lots"], "'lots'; expected a count"),
        (["fit", "train.csv", "--scale", "robust"], "standard"),
        (["status", "--config", "absent.yaml"], "cannot read the config"),
        (["score", "history.csv", "--store", "nowhere"], "driftmon fit"),
        (["score", "history.csv", "--version", "v9"], "no version v9"),
        (["backtest", "history.csv", "--set", "window.rows=5000"], "too few for one window"),
        (["report", "-o", "train.csv"], "is not an HTML file"),
        (["import", "pca.pkl", "train.csv"], "A pickle is never opened"),
        (["import", "objects.npz", "train.csv"], "allow_pickle"),
        (["import", "misnamed.npz", "train.csv"], "holds mean, components, std"),
        (["import", "twice.npz", "train.csv"], "different column names"),
        (["run", "--set", "source={}"], "no source of rows"),
    ],
    ids=str,
)
def test_bad_input_exits_2_and_names_the_cause(fitted, arguments, words):
    (fitted.folder / "pca.pkl").write_bytes(pickle.dumps(PCA()))
    np.savez(fitted.folder / "objects.npz", mean=np.array([{}]), components=[1])
    np.savez(fitted.folder / "misnamed.npz", mean=[1], components=[1], std=[1])
    np.savez(fitted.folder / "twice.npz", mean=[1, 2], components=[1, 0], features=["a", "a"])
    done = fitted.run(*arguments, status=2)
    assert (words in done.stderr, "Traceback" in done.stderr, done.stdout) == (True, False, "")


def test_a_closed_pipe_is_no_traceback(fitted):
    command = [*DRIFTMON, "score", "train.csv", "--json"]
    with subprocess.Popen(command, cwd=fitted.folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.parametrize("argument", ["--help", "status"])
def test_quick_commands_import_nothing_heavy(fitted, argument):
    command = [sys.executable, "-X", "importtime", *DRIFTMON[1:], argument]
    done = subprocess.run(command, cwd=fitted.folder, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "kafka", "pyarrow", "obstore"}


def test_a_fit_from_the_source_takes_the_rows_since_its_columns_changed(tmp_path):
    project, old = Project(tmp_path, source={"file": "rows.jsonl"}), Traffic().messages(5000)
    project.append([*old[:3000], *(message.replace(b"weight_kg", b"weight") for message in old[3000:])])
    done = project.run("fit", "--json")
    fit = json.loads(done.stdout)
    assert (fit["rows"], "weight" in fit["features"], len(fit["features"])) == (2000, True, 12)
    assert "came or went" in done.stderr


@pytest.mark.parametrize("file", [(), ("rows.jsonl",)])
def test_a_fit_on_rows_with_no_usable_column_says_what_was_left_out(tmp_path, file):
    project = Project(tmp_path, source={"file": "rows.jsonl"})
    project.append([b'{"tags": ["a", "b"]}'] * 50)
    assert "tags (lists of something other than numbers)" in project.run("fit", *file, status=2).stderr


@pytest.mark.parametrize("each", [1, 8])
def test_a_fit_from_the_source_takes_the_rows_since_the_encoder_s_width_changed(tmp_path, each):
    project, rng = Project(tmp_path, source={"file": "rows.jsonl"}), np.random.default_rng(0)
    for count, width in (3200, 12), (1600, 20):
        requests = rng.normal(size=(count // each, each, width)).tolist()
        project.append([json.dumps([{"e": row} for row in rows]).encode() for rows in requests])
    done = project.run("fit", "--json", "--components", 3)
    assert (json.loads(done.stdout)["rows"], len(json.loads(done.stdout)["features"])) == (1600, 20)
    assert "'e' came or went or changed length" in done.stderr


def test_the_flags_that_give_columns_their_roles_and_an_id_carried_through(tmp_path):
    project, rng = Project(tmp_path), np.random.default_rng(0)
    lines = [
        f'"k,{i}",{a:.3f},{b:.3f},{i % 24},{i % 90}%,{a * b:.3f},2' for i, (a, b) in enumerate(rng.random((400, 2)))
    ]
    (tmp_path / "a.csv").write_text("\n".join(["key,a,b,hour,share,p,build", *lines]))
    assert "--categories" in project.run("fit", "a.csv", status=2).stderr
    flags = ["--categories", "share", "--include", "hour", "--outputs", "p", "--versioned-by", "build"]
    said = project.run("fit", "a.csv", *flags).stdout
    assert all(re.search(line, said) for line in (r"Features +3;", r"Categories +share, build", r"Outputs +p\n"))
    header, first, *_ = project.run("score", "a.csv", "--id", "KEY").stdout.splitlines()
    assert (header, first.endswith(',0,"k,0"')) == ("error,t2,invalid,missing,id", True)
    assert [line["id"] for line in project.json_lines("score", "a.csv", "--id", "key")[:2]] == ["k,0", "k,1"]
