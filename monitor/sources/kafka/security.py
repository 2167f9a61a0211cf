"""Certificates and OAuth tokens, for either library."""

import base64
import ssl
import time
import urllib.request
from http.client import HTTPException
from pathlib import Path
from urllib.parse import quote_plus, urlencode

import msgspec

from monitor.config.kafka import SaslConfig, TlsConfig
from monitor.config.values import Secret
from monitor.errors import InputError, Unavailable

_MAX_ANSWER_BYTES = 1 << 20
_FILE_TOKEN_SECONDS = 60


def tls_context(tls: TlsConfig, ciphers: Secret | None = None, crl_file: Secret | None = None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=tls.ca_file)
    except OSError as error:
        raise InputError(f"cannot load `source.kafka.tls.ca_file` {tls.ca_file} as PEM: {error.strerror}") from None
    if tls.ca_file:
        # Python 3.13 turns this on, and then refuses an authority made by plain `openssl req -x509`, which brokers,
        # librdkafka and earlier Pythons all take. The chain, the dates and the name are checked either way.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.check_hostname = tls.verify_hostname
    if tls.cert_file:
        try:
            # With no password at all, OpenSSL would prompt for one on the terminal.
            context.load_cert_chain(tls.cert_file, tls.key_file, tls.key_password.reveal() if tls.key_password else "")
        except OSError as error:
            raise InputError(
                f"cannot load `source.kafka.tls.cert_file` {tls.cert_file} with its key: {error.strerror}. "
                "Both must be PEM and belong together, and an encrypted key needs the right `key_password`"
            ) from None
    try:
        if ciphers:
            context.set_ciphers(ciphers.reveal())
        if crl_file:
            context.load_verify_locations(crl_file.reveal())
            context.verify_flags |= ssl.VERIFY_CRL_CHECK_LEAF
    except OSError as error:
        raise InputError(f"cannot use `ssl_ciphers` or `ssl_crlfile` of `source.kafka.options`: {error}") from None
    return context


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = 300


class Tokens:
    """OAuth tokens from a file that something else keeps fresh, or by the client-credentials grant."""

    def __init__(self, sasl: SaslConfig, timeout: float) -> None:
        self._sasl, self._timeout = sasl, timeout
        self._token, self._renew_at, self._expires_at = "", 0.0, 0.0

    def current(self) -> tuple[str, float]:
        """A token, and the time by which to ask again."""
        if self._sasl.token_file:
            return self._read(self._sasl.token_file), time.time() + _FILE_TOKEN_SECONDS
        if (now := time.time()) >= self._renew_at:
            grant = self._request()
            self._token = grant.access_token
            self._renew_at, self._expires_at = now + grant.expires_in / 2, now + grant.expires_in
        return self._token, self._expires_at

    def _read(self, path: str) -> str:
        try:
            return Path(path).read_text("utf-8-sig", "replace").strip()
        except OSError as error:
            raise Unavailable(f"cannot read `source.kafka.sasl.token_file` {path}: {error.strerror}") from None

    def _request(self) -> _Grant:
        sasl = self._sasl
        assert sasl.token_url and sasl.username and sasl.password
        form = {"grant_type": "client_credentials"} | ({"scope": sasl.scope} if sasl.scope else {})
        request = urllib.request.Request(sasl.token_url, urlencode(form).encode())
        credentials = f"{quote_plus(sasl.username)}:{quote_plus(sasl.password.reveal())}"
        request.add_unredirected_header("Authorization", f"Basic {base64.b64encode(credentials.encode()).decode()}")
        try:
            with urllib.request.urlopen(request, timeout=self._timeout) as answer:
                return msgspec.json.decode(answer.read(_MAX_ANSWER_BYTES), type=_Grant, strict=False)
        except (OSError, HTTPException, msgspec.DecodeError) as error:
            raise Unavailable(f"no token from `source.kafka.sasl.token_url` {sasl.token_url}: {error}") from None
