"""The proxy and the certificates that the environment names for reaching an LLM server."""

import os
import ssl
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import httpx

from dolq_engine.errors import InputError

CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
LOOPBACK = ("localhost", "127.0.0.1", "::1")


def client_for(server: str) -> httpx.Client:
    """httpx's own reading of the environment misses some settings, and fails on unused ones."""
    try:
        return httpx.Client(proxy=_proxy(server), verify=_trusted(), trust_env=False)
    except ImportError:
        raise InputError("A SOCKS proxy needs `pip install 'httpx[socks]'`.") from None
    except ValueError, httpx.InvalidURL:  # its text may quote the proxy's password
        raise InputError(
            f"The proxy for {server} is no http, https or socks5 address. Correct HTTPS_PROXY, "
            "HTTP_PROXY or ALL_PROXY."
        ) from None


def _proxy(server: str) -> str | None:
    parts, proxies = urlsplit(server), getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    # No proxy sees a local prompt.
    if not proxy or parts.hostname in LOOPBACK or proxy_bypass(parts.netloc):
        return None
    scheme, _, place = proxy.rpartition("://")
    # httpx lets every SOCKS proxy resolve names, but knows them by one spelling.
    return f"{'socks5' if scheme in ('socks', 'socks5h') else scheme or 'http'}://{place}"


def _trusted() -> ssl.SSLContext:
    """Every authority that is named and can be read, or else the usual public ones."""
    context, found = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), False
    for path in {os.environ.get(name, "") for name in CERTIFICATES} - {""}:
        with suppress(OSError):  # a removed environment leaves such variables behind
            context.load_verify_locations(**{"capath" if Path(path).is_dir() else "cafile": path})
            found = True
    return context if found else httpx.create_ssl_context(trust_env=False)
