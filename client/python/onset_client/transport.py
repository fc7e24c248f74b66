"""HTTP requests, with every failure as an OnsetError."""

import json
import ssl
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from urllib.parse import urlsplit

from .connection_target import Endpoint
from .records import Json, OnsetError


def decode_message(text: bytes) -> Json:
    message: Json = json.loads(text.decode(errors="replace"))
    # A study has a field of this name too, which is a string.
    if isinstance(error := message.get("error"), dict):
        raise OnsetError(error["code"], error["message"])
    return message


def _open_connection(endpoint: Endpoint) -> HTTPConnection:
    url = urlsplit(endpoint.url)
    if url.scheme == "http":
        return HTTPConnection(url.netloc)
    context = ssl.create_default_context(cadata=endpoint.certificate or None)
    return HTTPSConnection(url.netloc, context=context)


@contextmanager
def send_request(
    endpoint: Endpoint, path: str, body: bytes | Iterable[bytes] | None = None
) -> Iterator[HTTPResponse]:
    """A POST if there is a body, else a GET."""
    target = urlsplit(endpoint.url).path.rstrip("/") + path
    headers = {"Authorization": f"Bearer {endpoint.token}"}
    try:
        with closing(_open_connection(endpoint)) as connection:
            connection.connect()
            # A server that refuses an upload stops reading it, and its response gives the cause.
            with suppress(ConnectionError, ssl.SSLEOFError):
                connection.request("GET" if body is None else "POST", target, body, headers)
            with connection.getresponse() as response:
                if response.status == 200:
                    yield response
                    return
                if response.getheader("Content-Type") == "application/json":
                    decode_message(response.read())
                raise HTTPException(f"{response.status} {response.reason}")
    except (OSError, HTTPException) as error:
        raise OnsetError("UNAVAILABLE", f"no response from {endpoint.url}: {error!r}") from error
