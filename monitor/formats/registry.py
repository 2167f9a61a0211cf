"""Reads schemas from a Confluent Schema Registry."""

import base64
import logging
import math
import ssl
import time
from collections.abc import Callable
from http.client import HTTPException
from typing import Generic, TypeVar
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen
from uuid import UUID

import msgspec

from monitor.config.source import RegistryConfig
from monitor.errors import InputError, Unavailable
from monitor.schema.limits import MAX_MESSAGE_BYTES

log = logging.getLogger(__name__)

_T = TypeVar("_T")
_MAX_SCHEMAS = 1000
_MAX_ID = 2**31 - 1
_ASK_AGAIN_AFTER = 60  # seconds, for an id that the registry lacked
_TIMEOUT = 5
_NO_SUCH_SCHEMA = (40401, 40402, 40403)  # subject, version, id; a bare 404 means a wrong URL


class Reference(msgspec.Struct, frozen=True):
    subject: str
    version: int


class Registered(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str = "AVRO"
    references: list[Reference] | None = None


class _Refusal(msgspec.Struct):
    error_code: int


class _NoRoute(Unavailable):
    pass


class Registry:
    """A look-up gives None where the registry says that it has no such schema. Any other failure is an outage."""

    def __init__(self, config: RegistryConfig) -> None:
        self._config = config
        self._url = config.url.rstrip("/")
        try:
            self._tls = ssl.create_default_context(cafile=config.ca_file) if self._url.startswith("https") else None
        except OSError as error:
            raise InputError(f"cannot load `source.schema_registry.ca_file` {config.ca_file}: {error}") from None
        if self._tls and config.ca_file:  # Python 3.13 would refuse an authority as plain `openssl req` makes one
            self._tls.verify_flags &= ~ssl.VERIFY_X509_STRICT

    def by_id(self, schema_id: int | UUID) -> Registered | None:
        """Any bytes can pass for an id, so one that the registry could not have is not taken for an outage."""
        if isinstance(schema_id, int):
            return self._get(f"schemas/ids/{schema_id}") if schema_id <= _MAX_ID else None
        try:
            return self._get(f"schemas/guids/{schema_id}")
        except _NoRoute:
            self._get("schemas/ids/0")  # an older registry has this route, and a wrong URL has not
            return None

    def by_reference(self, reference: Reference) -> Registered | None:
        return self._get(f"subjects/{quote(reference.subject, safe='')}/versions/{reference.version}?deleted=true")

    def _get(self, path: str) -> Registered | None:
        status = 0
        try:
            status, body = self._request(path)
            if status == 200:
                return msgspec.json.decode(body, type=Registered)
            if status == 404 and msgspec.json.decode(body, type=_Refusal).error_code in _NO_SUCH_SCHEMA:
                return None
            advice = {401: "; check its credentials", 403: "; check its credentials", 404: "; check its `url`"}
            cause = f"it answers HTTP {status}{advice.get(status, '')}"
        except msgspec.DecodeError:
            cause = "it does not answer as a registry does; check its `url`"
        except (HTTPException, OSError) as error:
            cause = str(getattr(error, "reason", error))
        error_type = _NoRoute if status in (400, 403, 404, 405) else Unavailable
        raise error_type(f"cannot read from the schema registry at {self._url}: {cause}")

    def _request(self, path: str) -> tuple[int, bytes]:
        request = Request(f"{self._url}/{path}", headers={"Accept": "application/vnd.schemaregistry.v1+json"})
        if credentials := self._credentials():
            request.add_unredirected_header("Authorization", credentials)
        try:
            response = urlopen(request, timeout=_TIMEOUT, context=self._tls)
        except HTTPError as refusal:
            response = refusal
        with response:
            return response.status, response.read(MAX_MESSAGE_BYTES)

    def _credentials(self) -> str | None:
        config = self._config
        if config.password:
            return "Basic " + base64.b64encode(f"{config.username}:{config.password.reveal()}".encode()).decode()
        return "Bearer " + "".join(config.token.reveal().split()) if config.token else None


class SchemaCache(Generic[_T]):
    """What `build` makes of each schema, or None where there is no usable one. It raises ValueError for that."""

    def __init__(
        self, registry: Registry, build: Callable[[Registered], _T], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._registry, self._build, self._clock = registry, build, clock
        self._known: dict[int | UUID, tuple[_T | None, float]] = {}  # each with the time when it expires

    def get(self, schema_id: int | UUID) -> _T | None:
        known = self._known.get(schema_id)
        if known is None or known[1] <= self._clock():
            known = self._fetch(schema_id)
            if len(self._known) >= _MAX_SCHEMAS:
                # Ids out of damaged bytes go first, so that they cannot push out the schemas in use.
                del self._known[min(self._known, key=lambda key: self._known[key][1])]
            self._known[schema_id] = known
        return known[0]

    def _fetch(self, schema_id: int | UUID) -> tuple[_T | None, float]:
        try:
            if (registered := self._registry.by_id(schema_id)) is None:
                raise ValueError("the registry lacks it")
            return self._build(registered), math.inf
        except (RecursionError, ValueError) as error:
            log.warning("the schema with id %s cannot be used: %s", schema_id, error)
            return None, self._clock() + _ASK_AGAIN_AFTER
