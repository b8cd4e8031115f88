"""Download a URL or one of seaborn's example datasets."""

import gzip
import http.client
import os
import re
import time
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import unquote_to_bytes, urlsplit

import requests
import urllib3
from urllib3 import exceptions

from kdelib.errors import KdelibError, Limit
from kdelib.io.sources.location import Source
from kdelib.progress import create_progress_bar

TIMEOUT_SECONDS = 30.0
RETRY_DELAYS_SECONDS = (0.5, 2.0)
MAX_RETRY_DELAY_SECONDS = 60
COMPLETE_STATUS_CODES = (200, 203)
"""Any other response is not the whole file, even 202 (not ready), 206 (a part) or 300 (a menu)."""
RETRYABLE_STATUS_CODES = (202, 408, 429, 500, 502, 503, 504)
FAILURE_CAUSES: dict[type[Exception], str] = {
    requests.exceptions.SSLError: "its certificate could not be verified",
    requests.Timeout: "the request timed out",
    exceptions.TimeoutError: "the request timed out",
    requests.ConnectionError: "the connection failed",
    exceptions.HTTPError: "the response was truncated",
    EOFError: "the response was truncated",
    gzip.BadGzipFile: "the response was corrupt",
    zlib.error: "the response was corrupt",
    requests.RequestException: "the URL could not be followed",
}
HTML_START = re.compile(
    rb"(?is)(\xef\xbb\xbf)?\s*(<\?xml.*?>\s*|<!--.*?-->\s*)*+"
    rb"<(!doctype html|html|head|body|title|script|meta|h1|div|br|error)[\s>/]"
)
"""The start of a web page. Content-Type is unreliable: many servers send CSV as text/html."""
REMEDY = "Check data.source and the network, or download the file yourself and give its path."


def download_source(source: Source, target_path: Path) -> None:
    """Download `source`, and write `target_path` only once the whole file has arrived."""
    if source.seaborn_dataset is None:
        _download_url(source.location, target_path)
    else:
        _save_seaborn_dataset(source.seaborn_dataset, target_path)


def _save_seaborn_dataset(name: str, target_path: Path) -> None:
    """Save the dataset as CSV, so that its digest is stable."""
    import seaborn

    if not re.fullmatch(r"[\w-]+", name):
        raise KdelibError("This is not the name of a data set. Give one such as seaborn:tips.")
    cache_path = Path(seaborn.get_data_home(), f"{name}.csv")
    if not cache_path.exists():  # seaborn's own download would cache and use a truncated file
        _download_url(f"{seaborn.utils.DATASET_SOURCE}/{name}.csv", cache_path)
    try:
        frame = seaborn.load_dataset(name)
    except (OSError, ValueError, LookupError) as error:
        raise KdelibError(f"seaborn cannot load it ({error}). Delete {cache_path}.") from None
    frame.to_csv(target_path, index=False, lineterminator="\n", compression=None)


def _download_url(url: str, target_path: Path) -> None:
    partial_path = target_path.with_name(f".{target_path.name}.{os.getpid()}.part")
    try:
        # Retry the whole transfer, since urllib3's retries do not cover the response body.
        for delay in (*RETRY_DELAYS_SECONDS, None):
            try:
                with partial_path.open("wb") as file:
                    _stream_response(url, file)
                break
            except tuple(FAILURE_CAUSES) as error:
                time.sleep(_get_retry_delay(error, delay))
        partial_path.replace(target_path)
    finally:
        partial_path.unlink(missing_ok=True)


class _Session(requests.Session):
    """A session in which .netrc does not replace the credentials that a redirect retains."""

    def rebuild_auth(
        self, prepared_request: requests.PreparedRequest, response: requests.Response
    ) -> None:
        is_foreign = self.should_strip_auth(response.url, prepared_request.url or "")
        if is_foreign or "Authorization" not in prepared_request.headers:
            super().rebuild_auth(prepared_request, response)


def _parse_credentials(url: str) -> tuple[bytes, bytes] | None:
    """Return the user and password of `url` as bytes: requests would encode text as Latin-1."""
    parts = urlsplit(url)
    if parts.password is None:
        return None
    return unquote_to_bytes(parts.username or ""), unquote_to_bytes(parts.password)


def _stream_response(url: str, file: BinaryIO) -> None:
    size_remedy = "Download it yourself and give its path."
    headers = {"Accept-Encoding": "gzip"}
    auth: Any = _parse_credentials(url)  # if it is not explicit, requests prefers .netrc
    with (
        _Session() as session,
        session.get(
            url, headers=headers, auth=auth, stream=True, timeout=TIMEOUT_SECONDS
        ) as response,
    ):
        if response.status_code not in COMPLETE_STATUS_CODES:
            raise requests.HTTPError(response=response)
        content_length = response.headers.get("Content-Length", "")
        size = int(content_length) if content_length.isdecimal() else None
        Limit.DOWNLOAD_BYTES.enforce(size or 0, size_remedy)
        # The gzip module detects a truncated stream, and urllib3 does not.
        is_gzipped = response.headers.get("Content-Encoding", "").lower() in ("gzip", "x-gzip")
        response.raw.decode_content = not is_gzipped
        body = gzip.GzipFile(fileobj=response.raw) if is_gzipped else response.raw
        with create_progress_bar("downloading", None if is_gzipped else size, "B") as bar:
            while chunk := body.read(1 << 20):
                if not file.tell() and HTML_START.match(chunk):
                    raise KdelibError(
                        "The server sent a web page, not a table. If it shows an error or asks "
                        "for a login, fix that; otherwise give the URL of the file itself."
                    )
                bar.update(file.write(chunk))
                Limit.DOWNLOAD_BYTES.enforce(file.tell(), size_remedy)
    if not file.tell():
        raise KdelibError(f"The server sent an empty file. {REMEDY}")


def _get_retry_delay(error: Exception, delay: float | None) -> float:
    """Return the seconds to wait. Raise if `error` is permanent, or `delay` is None (no retry)."""
    cause = next(
        cause for error_type, cause in FAILURE_CAUSES.items() if isinstance(error, error_type)
    )
    retry_after = 0.0
    if isinstance(error, requests.HTTPError) and (response := error.response) is not None:
        status = response.status_code
        cause = f"the server answered {status} {http.client.responses.get(status, '')}".strip()
        with suppress(exceptions.InvalidHeader):
            header = response.headers.get("Retry-After", "0")
            retry_after = urllib3.Retry().parse_retry_after(header)
        if retry_after > MAX_RETRY_DELAY_SECONDS:
            cause += f", and asks for a wait of {retry_after / 60:.0f} minutes"
        if status not in RETRYABLE_STATUS_CODES or retry_after > MAX_RETRY_DELAY_SECONDS:
            delay = None
    if delay is None:
        # The original exception's message would expose the URL's credentials.
        raise KdelibError(f"The download failed: {cause}. {REMEDY}") from None
    return max(delay, retry_after)
