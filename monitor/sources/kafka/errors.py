"""Turns what a Kafka library reports into the real cause, and what to do about it."""

import re
from collections.abc import Collection, Iterable

from monitor.config.kafka import KafkaConfig
from monitor.errors import Unavailable
from monitor.wording import did_you_mean

_ADVICE = (
    (r"TopicAuthorization|TOPIC_AUTHORIZATION", "access to the topic is denied: grant {topic_acl}"),
    (r"GroupAuthorization|GROUP_AUTHORIZATION", "access to the group is denied: grant Read on the group {group!r}"),
    (r"certificate has expired|not yet valid", "a certificate is out of date: the broker's, or its authority's"),
    (
        r"key usage extension|Missing (Authority|Subject) Key Identifier|not marked critical",
        "a certificate lacks an extension that Python 3.13 and later demand of the system's authorities: "
        "name its authority in `source.kafka.tls.ca_file`",
    ),
    (
        r"certificate verify failed",
        "the broker's certificate is not trusted: it must be for this host name, and from `source.kafka.tls.ca_file`",
    ),
    (
        r"certificate.required|bad.certificate|unknown.ca|certificate.unknown",
        "the broker wants a client certificate that it trusts: check `source.kafka.tls.cert_file` and `key_file`",
    ),
    (r"Unsupported ?SASL ?mechanism", "the broker does not offer this `source.kafka.sasl.mechanism`"),
    (r"IllegalSaslState|not valid in current SASL state", "this listener takes no SASL: remove `source.kafka.sasl`"),
    (r"authentication ?(failed|error)", "the broker refused the credentials in `source.kafka.sasl`"),
    (r"refused", "nothing is listening there: check `source.kafka.bootstrap_servers`, and that the broker is up"),
    (r"DNS|resolve|not known", "the host name does not resolve: check `source.kafka.bootstrap_servers`"),
    (
        r"handshake failed|disconnected|transport failure|closed|reset|Invalid (frame|response)",
        "no connection: the broker is down, or its listener is not {protocol} (see `source.kafka.tls` and `sasl`)",
    ),
)


class Retriable(Unavailable):
    """The same request may succeed over the same connections, once a failover or an election is over."""


class NoSuchTopic(Unavailable):
    """The broker answered, and does not have the topic."""


def no_such_topic(topic: str, known: Iterable[str]) -> NoSuchTopic:
    hint = did_you_mean(topic, known, likeness=0.8)
    return NoSuchTopic(f"the topic {topic!r} does not exist, and driftmon never creates one.{hint}")


def offline_partitions(topic: str, partitions: Collection[int]) -> str:
    which = f"partition{'s' * (len(partitions) > 1)} {', '.join(map(str, sorted(partitions)))}"
    return f"{which} of {topic!r} cannot be read: no leader answers, so a broker is down or out of reach"


def explained(config: KafkaConfig, reported: str, topic: str | None = None, retriable: bool = False) -> Unavailable:
    topic = topic or config.topic
    acl = f"{'Read' if topic == config.topic else 'Write'} on the topic {topic!r}"
    advice = next((text for pattern, text in _ADVICE if re.search(pattern, reported, re.IGNORECASE)), None)
    advice = advice or ("no answer within {timeout}" if re.search(r"(?i)time(d.)?out", reported) else "request failed")
    advice = advice.format(topic_acl=acl, group=config.group_id, protocol=config.protocol, timeout=config.timeout)
    return (Retriable if retriable else Unavailable)(f"Kafka at {', '.join(config.servers)}: {advice} ({reported})")
