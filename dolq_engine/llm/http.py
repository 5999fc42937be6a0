"""One HTTP exchange with an LLM server, bounded in time and size, its failures classified."""

import json
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

from pydantic_core import from_json

from dolq_engine.errors import InputError, LLMError
from dolq_engine.llm.text import dig, plain
from dolq_engine.plugin.roles.backend import TransientError

MAX_BYTES = 4_000_000  # several times the longest list of models, and far above any reply
CONNECT_TIMEOUT = 5.0
CHECK_TIMEOUT = 10.0  # listing models takes no thought


class Unreachable(TransientError):
    """No connection was made."""


@dataclass(frozen=True)
class Response:
    """`body` is the JSON that came, or the text if it was none."""

    server: str
    status: int
    headers: Mapping[str, str]
    body: Any

    @property
    def message(self) -> str:
        """The server's own words about a failure."""
        places = (("error", "message"), ("error",), ("message",), ("detail",), ())
        said = next(filter(None, (dig(self.body, *place) for place in places)), "")
        return plain(json.dumps(said) if self.status != 200 and not isinstance(said, str) else said)

    def count(self, *path: str) -> int:
        """The token count at `path`, or 0."""
        count = dig(self.body, *path)
        return count if isinstance(count, int) and count > 0 else 0

    def failure(self, advice: str = "", retry: bool | None = None) -> LLMError:
        """The error for this response. Unless `retry` is given, the status decides on a retry."""
        said = f": {self.message.rstrip('.')}" if self.message else ""
        text = f"The LLM server at {self.server} answered {self.status}{said}. {advice}".strip()
        if retry is None:
            usual = self.status in (408, 409, 429) or self.status >= 500
            retry = {"true": True, "false": False}.get(
                self.headers.get("x-should-retry", ""), usual
            )
        return TransientError(text, self._retry_after()) if retry else LLMError(text)

    def _retry_after(self) -> float | None:
        with suppress(KeyError, ValueError):
            return max(0.0, float(self.headers["retry-after-ms"]) / 1000)
        with suppress(KeyError, ValueError):
            return max(0.0, float(self.headers["retry-after"]))
        with suppress(KeyError, ValueError, OverflowError):
            date = parsedate_to_datetime(self.headers["retry-after"])
            return max(0.0, date.timestamp() - time.time())
        return None


def origin(url: str) -> str:
    """The scheme, host and port of an address: enough to name a server, and never a password."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower()}"
    shown = plain(url.rpartition("@")[2].partition("?")[0])
    raise InputError(f"{shown!r} is not an LLM server's address. One looks like http://host:8000.")


def probe(url: str, body: Any = None, key: str = "") -> Response:
    """A brief `fetch` that the run can do without: a slow or garbled response has the status 0."""
    try:
        return fetch(url, body, key=key)
    except Unreachable:
        raise
    except TransientError:
        return Response(origin(url), 0, {}, None)


def fetch(url: str, body: Any = None, timeout: float = CHECK_TIMEOUT, key: str = "") -> Response:
    """POST `body`, or GET without one. Redirects are not followed, so `key` goes only to `url`."""
    import httpx

    from dolq_engine.llm.network import client_for

    server = origin(url)
    if not (key.isascii() and key.isprintable()):
        raise InputError("The API key holds characters that no key has. Set it again.")
    deadline = time.monotonic() + timeout
    content = bytearray()
    try:
        with (
            client_for(server) as client,
            client.stream(
                "GET" if body is None else "POST",
                url,
                content=None if body is None else json.dumps(body),
                headers={"Content-Type": "application/json", "Accept-Encoding": "identity"}
                | ({"Authorization": f"Bearer {key}"} if key else {}),
                timeout=httpx.Timeout(timeout, connect=CONNECT_TIMEOUT),
            ) as response,
        ):
            for chunk in response.iter_raw():
                content += chunk
                if len(content) > MAX_BYTES:
                    text = f"The LLM server at {server} sent over {MAX_BYTES // 10**6} MB."
                    raise TransientError(text, retries=1)
                if time.monotonic() > deadline:
                    raise httpx.ReadTimeout("the reply trickles")
    except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
        text = f"Cannot reach the LLM server at {server} ({plain(str(error))})."
        if "CERTIFICATE_VERIFY_FAILED" in text:
            text += " Set SSL_CERT_FILE to a file with the certificate of its authority."
        raise Unreachable(text, retries=1 + isinstance(error, httpx.ConnectError)) from None
    except httpx.TimeoutException:
        text = f"The LLM server at {server} gave no reply within the `timeout` of {timeout:g} s."
        raise TransientError(text, retries=1) from None
    except httpx.InvalidURL, UnicodeError:
        raise InputError(f"{plain(server)!r} is not an LLM server's address.") from None
    except httpx.HTTPError:
        raise TransientError(f"The LLM server at {server} dropped the connection.") from None
    text = content.decode(errors="replace")
    # Servers echo a key that they reject. A short one is a placeholder, and may be any word.
    text = text.replace(key, "[key]") if len(key) >= 8 else text
    try:
        return Response(server, response.status_code, response.headers, from_json(text))
    except ValueError:
        if response.is_success:
            raise TransientError(f"The LLM server at {server} sent broken JSON.") from None
        return Response(server, response.status_code, response.headers, text)
