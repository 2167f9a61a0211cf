"""Reads schemas from a Confluent Schema Registry."""

import base64
import ssl
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen
from uuid import UUID

import msgspec

from monitor.config.source import RegistryConfig
from monitor.errors import InputError, Unavailable
from monitor.schema.limits import MAX_MESSAGE_BYTES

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


class Registry:
    """A look-up gives None where the registry says that it has no such schema. Any other failure is an outage."""

    def __init__(self, config: RegistryConfig) -> None:
        self._config = config
        self._url = config.url.rstrip("/")
        try:
            self._tls = ssl.create_default_context(cafile=config.ca_file) if self._url.startswith("https") else None
        except OSError as error:
            raise InputError(f"cannot load `source.schema_registry.ca_file` {config.ca_file}: {error}") from None

    def by_id(self, schema_id: int | UUID) -> Registered | None:
        return self._get(f"schemas/{'guids' if isinstance(schema_id, UUID) else 'ids'}/{schema_id}")

    def by_reference(self, reference: Reference) -> Registered | None:
        return self._get(f"subjects/{quote(reference.subject, safe='')}/versions/{reference.version}?deleted=true")

    def _get(self, path: str) -> Registered | None:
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
        raise Unavailable(f"cannot read from the schema registry at {self._url}: {cause}")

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
