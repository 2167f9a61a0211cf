"""The `source.kafka` section."""

import pytest

from monitor.config.load import ConfigFile
from monitor.errors import InputError


@pytest.mark.parametrize(
    "setting, complaint",
    [
        ("bootstrap_servers=SASL_SSL://user:hunter2@kafka:9092", "HOST:PORT"),
        ("topic=two words", "a topic's name"),
        ("dead_letter_topic=rows", "its own rejects"),
        ("options={enable.auto.commit: true}", "sets the client option"),
        ("sasl={mechanism: PLAIN, password: hunter2}", "needs `username`"),
        ("sasl={mechanism: OAUTHBEARER}", "`token_file` or `token_url`"),
        ("tls={key_file: a.key}", "needs `cert_file`"),
        ("tls={cafile: a.crt}", "ca_file"),
        ("sasl={mechanism: PLAIN, username: a, password: hunter2}", "password in the clear.*`tls: false`"),
        ("sasl={mechanism: OAUTHBEARER, token_file: t}", "token in the clear.*`tls: false`"),
        ("sasl={mechanism: OAUTHBEARER, token_file: t, extensions: {auth: x}}", "extension `auth`"),
        ("sasl={mechanism: PLAIN, username: a, password: hunter2, extensions: {a: x}}", "for the mechanism"),
        ("tls=maybe", "true or false"),
    ],
)
def test_settings_that_cannot_work_are_refused_when_loaded(setting, complaint):
    usual = "source.kafka={bootstrap_servers: 'a:1, b:2', topic: rows}"
    assert ConfigFile(settings=(usual,)).load().source.kafka.servers == ["a:1", "b:2"]
    with pytest.raises(InputError, match=complaint) as caught:
        ConfigFile(settings=(usual, f"source.kafka.{setting}")).load()
    assert "hunter2" not in str(caught.value)


def test_credentials_go_in_the_clear_only_when_the_config_says_so():
    def kafka(sasl, tls=""):
        section = f"bootstrap_servers: a, topic: t, sasl: {{username: u, password: p, {sasl}}}, {tls}"
        return ConfigFile(settings=(f"source.kafka={{{section}}}",)).load().source.kafka

    assert kafka("mechanism: PLAIN", "tls: false").protocol == "SASL_PLAINTEXT"
    assert kafka("mechanism: PLAIN", "tls: {}").protocol == "SASL_SSL"
    assert kafka("mechanism: SCRAM-SHA-256").protocol == "SASL_PLAINTEXT"
    for host in ("login.invalid", "localhost.invalid"):
        with pytest.raises(InputError, match="client secret in the clear"):
            kafka(f"mechanism: OAUTHBEARER, token_url: 'http://{host}/token'", "tls: true")
