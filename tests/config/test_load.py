import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

from monitor.config.cron import cron_trigger
from monitor.config.load import MAX_CONFIG_BYTES, ConfigFile
from monitor.config.root import Config
from monitor.config.values import Duration
from monitor.errors import InputError

EXAMPLE = Path(__file__).parents[2] / "config.yaml"


@pytest.fixture
def load(tmp_path):
    def load(text, *settings, store=None):
        path = tmp_path / "config.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return ConfigFile(path, store, settings).load()

    return load


def test_the_example_shows_the_defaults():
    example, default = ConfigFile(EXAMPLE).load(), Config()
    for section in "model", "window", "detect", "refit", "reproject", "http":
        assert getattr(example, section) == getattr(default, section)


def test_a_choice_may_be_in_any_letter_case_and_other_text_keeps_its_own(load, monkeypatch):
    monkeypatch.setenv("MODE", "Approve")
    config = load(
        """
        source:
          format: JSON
          kafka: {bootstrap_servers: [a:1], topic: JSON, start: Earliest}
        refit: {mode: "${MODE}", triggers: [Shifted]}
        reproject: [{name: a, kind: PGvector, dsn: x, table: L2, metric: L2}]
        """,
        "model.kernel=RBF",
    )
    assert (config.source.format, config.source.kafka.start, config.model.kernel) == ("json", "earliest", "rbf")
    assert (config.refit.mode, config.refit.triggers, config.reproject[0].metric) == ("approve", ("shifted",), "l2")
    assert (config.source.kafka.topic, config.reproject[0].table) == ("JSON", "L2")


def test_the_examples_commented_settings_load(load, monkeypatch):
    monkeypatch.setenv("PG_DSN", "dbname=search")
    text = re.sub(r"(?m)^( *)# (kafka:|reproject:|mode:|  )", r"\1\2", EXAMPLE.read_text())
    config = load(text.replace("file: ./rows.jsonl", ""))
    assert config.source.kafka.servers == ["127.0.0.1:9092"]
    assert [target.name for target in config.reproject] == ["corpus", "search"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("window: {rows: 0}", ["`window.rows`", "is 0", "at least 1"]),
        ("window: {rows: many}", ["`window.rows`", "'many'", "a whole number"]),
        ("window: {row: 5}", ["`window.row`", "Did you mean `rows`", "seconds"]),
        ("windows: {}", ["`windows`", "Did you mean `window`"]),
        ("window: 5", ["`window` is 5", "rows, seconds"]),
        ("detect: {stale_after: soon}", ["`detect.stale_after`", "'soon'", "10m"]),
        ("detect: {false_alarm_rate: .nan}", ["`detect.false_alarm_rate`", "above 0"]),
        ("refit: {mode: never}", ["`refit.mode`", "'never'", "approve, auto, manual"]),
        ("refit: {triggers: [broken]}", ["`refit.triggers[0]`", "'broken'", "drifted, shifted"]),
        ("refit: {schedule: daily}", ["`schedule`", "'daily'", "five crontab fields"]),
        ("source: {kafka: {topic: a}}", ["needs `source.kafka.bootstrap_servers`"]),
        ("reproject: [{name: a, kind: redis}]", ["`reproject[0].kind`", "'redis'", "parquet"]),
        ("reproject: [{name: a}]", ["needs `reproject[0].kind`", "pgvector"]),
        ("reproject: [{name: a, kind: pgvector, table: t}]", ["needs `reproject[0].dsn`"]),
        ("reproject: [a]", ["`reproject[0]` is 'a'", "a mapping"]),
        ("reproject: {name: a}", ["`reproject`", "a list"]),
        ("http: {listen: localhost}", ["'localhost'", "HOST:PORT"]),
        ("hold_version: latest", ["`hold_version`", "'latest'", "v3"]),
        ("store: a\nstore: b", ["line 2", "`store` is given twice"]),
        ("window:\n\trows: 5", ["not valid YAML at line 2", "a tab"]),
        ("store:\xa0a\nhttp: {}", ["Line 1 has a no-break space"]),
        ("- a", ["must be a mapping"]),
        ("1: 2", ["keys", "text"]),
        ("store: ${NOT_SET_ANYWHERE}", ["`store`", "NOT_SET_ANYWHERE", "not set"]),
        ("store: ${file:absent}", ["`store`", "absent", "No such file"]),
        (b"store: caf\xe9", ["not UTF-8"]),
        ("a: " + "[" * 5000, ["nested more than"]),
        ("a: &a [*a]", ["nested more than"]),
        ("a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(12)), ["limit of 20,000"]),
        ("#" * (MAX_CONFIG_BYTES + 1), ["over the limit of 256 KiB"]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_config_gets_one_message_that_says_what_to_do(load, text, words):
    with pytest.raises(InputError) as caught:
        load(text)
    assert "\n" not in str(caught.value)
    for word in words:
        assert word in str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(load, encoding):
    text = EXAMPLE.read_text()
    assert load(text.replace("\n", "\r\n").encode(encoding)) == load(text)


def test_references_read_the_environment_and_files(load, monkeypatch, tmp_path):
    monkeypatch.setenv("ROWS", "250")
    (tmp_path / "span").write_text("90s\n")
    config = load("""
        window: {rows: "${ROWS}", seconds: "${file:span}"}
        detect: {patience: "${UNSET_PATIENCE:-5}"}
        model: {exclude: ["$${literal}"]}
    """)
    assert (config.window.rows, config.window.seconds, config.detect.patience) == (250, 90, 5)
    assert config.model.exclude == ("${literal}",)


@pytest.mark.parametrize(
    "text",
    [
        "window: {rows: '${HIDDEN}'}",
        "reproject: [{name: a, kind: pgvector, table: t, dsn: [hunter2]}]",
        "reproject: {name: a, kind: pgvector, table: t, dsn: hunter2}",
        "source: [{kafka: {sasl: {password: hunter2}}}]",
        "source: {kafka: {sasl: {password: 'hunter2}}}",
    ],
)
def test_an_error_never_shows_a_secret(load, monkeypatch, text):
    monkeypatch.setenv("HIDDEN", "hunter2")
    with pytest.raises(InputError) as caught:
        load(text)
    assert "hunter2" not in str(caught.value)


def test_paths_are_relative_to_where_they_were_written(load, tmp_path, monkeypatch):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(elsewhere)
    assert load("").store == str(tmp_path / "state")
    config = load("source: {file: a.jsonl}", store="mine")
    assert (config.source.file, config.store) == (str(tmp_path / "a.jsonl"), str(elsewhere / "mine"))
    assert load("", "source.file=b.jsonl").source.file == str(elsewhere / "b.jsonl")


def test_overrides_reach_into_sections_and_lists(load):
    text = "reproject: [{name: a, kind: parquet, input: i, output: o}]"
    config = load(text, "window.rows=7", "reproject[0].id=key", "refit.triggers=[shifted]", "detect.min_rise=1e-2")
    assert (config.window.rows, config.reproject[0].id, config.refit.triggers) == (7, "key", ("shifted",))
    assert config.detect.min_rise == 0.01
    for setting in "window.rows", "reproject.3.id=a":
        with pytest.raises(InputError, match="--set"):
            load(text, setting)


@pytest.mark.parametrize(("text", "seconds"), [("90", 90), ("500ms", 0.5), ("1h30m", 5400), ("2d", 172800)])
def test_durations(text, seconds):
    assert Duration.parse(text) == Duration.parse(str(Duration(seconds))) == seconds


@pytest.mark.parametrize(
    ("line", "days"),
    [
        ("0 2 * * 0", [3, 10, 17]),
        ("0 2 * * 7", [3, 10, 17]),
        ("0 2 * * 1-5", [1, 4, 5]),
        ("0 2 * * sat-sun", [2, 3, 9]),
        ("0 2 5 * mon", [4, 5, 11]),
    ],
)
def test_cron_lines_mean_what_they_mean_to_cron(line, days):
    trigger, now = cron_trigger(line), datetime(2027, 1, 1, tzinfo=UTC)  # a Friday
    for day in days:
        now = trigger.get_next_fire_time(None, now.replace(second=1))
        assert (now.day, now.hour) == (day, 2)
