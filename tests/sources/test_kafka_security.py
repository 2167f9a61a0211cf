"""Each kind of authentication, right and wrong, and the least ACLs, against the real broker."""

import logging
import os
import ssl
from contextlib import ExitStack

import pytest
from confluent_kafka import admin

from monitor.config.kafka import SaslConfig, TlsConfig
from monitor.config.values import Duration, Location, Secret
from monitor.errors import DriftmonError, InputError
from monitor.schema.rows import Problem
from tests.services.tools import eventually
from tests.support.secure_kafka import PASSWORD, recording_proxy, secure_broker, token, token_endpoint
from tests.support.streams import CLIENTS, TopicStream

WRONG = "wrong-horse-battery"


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with secure_broker(tmp_path_factory.mktemp("secure")) as running:
        (running.folder / "token").write_text(token() + "\r\n")
        (running.folder / "expired").write_text(token(-3600))
        yield running


@pytest.fixture(params=CLIENTS)
def stream(request, tmp_path, broker):
    with ExitStack() as stack:
        stream = TopicStream(tmp_path, stack, broker, request.param)
        stream.send([b"row"])
        yield stream


def settings(broker, listener, sasl=None, **tls):
    files = {key: Location(broker.folder / name) for key, name in tls.items() if key.endswith("_file")}
    return {
        "bootstrap_servers": broker.addresses[listener],
        "tls": bool(tls) and TlsConfig(**tls | files),
        "sasl": sasl,
    }


def login(broker, mechanism="PLAIN", username="admin", password=PASSWORD, **more):
    return settings(broker, "SASL_SSL", SaslConfig(mechanism, username, Secret(password), **more), ca_file="ca.crt")


def mutual(broker, password=PASSWORD):
    files = {"ca_file": "ca.crt", "cert_file": "admin.crt", "key_file": "admin.key"}
    return settings(broker, "SSL", key_password=Secret(password), **files)


def complaint(stream, pattern, **given):
    """Wait for an error that matches. On a busy machine, the first may be a plain timeout."""
    source, said = stream.follow(timeout=Duration(1), **given).source, [""]

    def complains():
        try:
            source.poll(0.05)
        except DriftmonError as error:
            said.append(str(error))
        return pattern in said[-1]

    eventually(complains, 30, lambda: said[-1])
    return said[-1]


def test_every_kind_of_authentication_reads_the_topic(stream, broker, caplog):
    caplog.set_level(logging.DEBUG)
    with token_endpoint() as url:
        for given in [
            mutual(broker),
            login(broker, "PLAIN"),
            login(broker, "SCRAM-SHA-256"),
            login(broker, "SCRAM-SHA-512"),
            login(broker, "OAUTHBEARER", token_file=Location(broker.folder / "token")),
            login(broker, "OAUTHBEARER", token_url=url, scope="kafka"),
        ]:
            assert [part.values for part in stream.replay(**given).read(0, [range(1)])] == [[b"row"]]
            assert PASSWORD not in repr(stream.config(options={"ssl_password": PASSWORD}, **given))
    assert PASSWORD not in caplog.text


def test_wrong_credentials_are_named_and_not_shown(stream, broker, caplog):
    caplog.set_level(logging.DEBUG)
    expired = Location(broker.folder / "expired")
    with token_endpoint() as url:
        said = [
            complaint(stream, "refused the credentials", **login(broker, "PLAIN", password=WRONG)),
            complaint(stream, "refused the credentials", **login(broker, "SCRAM-SHA-256", password=WRONG)),
            complaint(stream, "refused the credentials", **login(broker, "OAUTHBEARER", token_file=expired)),
            complaint(stream, "HTTP Error 401", **login(broker, "OAUTHBEARER", password=WRONG, token_url=url)),
            complaint(stream, "No such file", **login(broker, "OAUTHBEARER", token_file=Location(expired + "x"))),
            complaint(stream, "`key_password`", **mutual(broker, WRONG)),
        ]
    assert WRONG not in f"{said} {caplog.text}"


def test_sasl_extensions_reach_the_broker(stream, broker):
    """The test broker takes any extension, so a proxy on a listener without TLS shows what was sent."""
    extensions = {"logicalCluster": "lkc-1", "identityPoolId": "pool-2"}
    sasl = SaslConfig("OAUTHBEARER", token_file=Location(broker.folder / "token"), extensions=extensions)
    with recording_proxy(broker.addresses["SASL_PLAINTEXT"]) as (address, sent):
        replay = stream.replay(bootstrap_servers=address, tls=False, sasl=sasl)
        assert replay.extent() == {0: range(1)}
    assert b"\x01logicalCluster=lkc-1\x01" in sent and b"\x01identityPoolId=pool-2\x01" in sent


def test_large_answers_come_whole_over_tls(stream, broker):
    values = [os.urandom(9000) for _ in range(700)]
    stream.send(values)
    assert stream.follow(**mutual(broker)).read(1 + len(values)).values[1:] == values


def test_tls_mistakes_are_named(stream, broker):
    by_name = {"bootstrap_servers": broker.addresses["SSL"].replace("127.0.0.1", "localhost")}
    complaint(stream, "wants a client certificate", **settings(broker, "SSL", ca_file="ca.crt"))
    complaint(stream, "not trusted", **settings(broker, "SSL", verify_hostname=True))
    complaint(stream, "host name", **mutual(broker) | by_name)
    complaint(stream, "listener is not PLAINTEXT", **settings(broker, "SSL"))
    complaint(stream, "listener is not SSL", **settings(broker, "PLAINTEXT", ca_file="ca.crt"))
    complaint(stream, "listener is not SSL", **settings(broker, "SASL_SSL", ca_file="ca.crt"))
    complaint(stream, "takes no SASL", **settings(broker, "PLAINTEXT", login(broker)["sasl"]))
    complaint(stream, "No such file", **settings(broker, "SSL", ca_file="absent.crt"))


def test_a_home_made_authority_is_trusted_under_the_strict_checks_of_python_3_13(broker, tmp_path, monkeypatch):
    def strict(default=ssl.create_default_context, **options):
        context = default(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict)
    with ExitStack() as stack:
        stream = TopicStream(tmp_path, stack, broker, "kafka-python")
        assert stream.replay(**login(broker)).extent() == {0: range(0)}
        monkeypatch.setenv("SSL_CERT_FILE", str(broker.folder / "ca.crt"))
        complaint(stream, "lacks an extension", **login(broker) | {"tls": True})


def test_kafka_python_is_held_to_its_ciphers_and_revocation_list(broker, tmp_path):
    with ExitStack() as stack:
        stream = TopicStream(tmp_path, stack, broker, "kafka-python")
        with pytest.raises(InputError, match="No cipher can be selected"):
            stream.follow(options={"ssl_ciphers": "NO-SUCH"}, **mutual(broker)).poll()
        complaint(stream, "certificate CRL", options={"ssl_crlfile": str(broker.folder / "ca.crt")}, **mutual(broker))


def test_the_documented_acls_are_needed_and_enough(stream, broker):
    def grant(operation, kind, name):
        acl = admin.AclBinding(kind, name, "LITERAL", "User:watcher", "*", operation, "ALLOW")
        broker.admin.create_acls([acl])[acl].result(60)

    dead = broker.topic()
    given = login(broker, username="watcher")
    complaint(stream, f"grant Read on the topic '{stream.name}'", **given)
    grant("READ", "TOPIC", stream.name)
    replay = stream.replay(**given)
    assert eventually(replay.extent, ignoring=(DriftmonError,)) == {0: range(1)}
    assert [part.values for part in replay.read(0, [range(1)])] == [[b"row"]]
    complaint(stream, f"grant Read on the group '{stream.group}'", **given)
    grant("READ", "GROUP", stream.group)
    complaint(stream, f"grant Write on the topic '{dead}'", dead_letter_topic=dead, **given)
    grant("WRITE", "TOPIC", dead)
    follower = stream.follow(dead_letter_topic=dead, **given)
    follower.source.reject(follower.read(1), {0: Problem("malformed")})
    follower.source.commit({0: (1, "")})
    follower.source.close()
    assert (stream.committed(), broker.ends(dead)) == ({0: 1}, {0: 1})
