import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from hypothesis import settings

from kdelib.io.sources.location import GEYSER_PATH

from projects import Project

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture
def project(tmp_path, monkeypatch) -> Project:
    """Return a new project, whose directory is the working directory."""
    new_project = Project(tmp_path / "my project 解析")
    monkeypatch.chdir(new_project.directory)
    return new_project


class MockServer(ThreadingHTTPServer):
    """A loopback server that sends the queued `responses` first, and then `body` with status 200.

    A response is a status, a tuple (status, headers, body), "silence" (no response), "cut" (a
    truncated body) or "huge" (a Content-Length of 1 TB).
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), MockRequestHandler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.body = GEYSER_PATH.read_bytes()
        self.responses = []
        self.requests = []
        self.shutdown_event = threading.Event()


class MockRequestHandler(BaseHTTPRequestHandler):
    """Records each request's path and Authorization header, and sends the next response."""

    server: MockServer

    def do_GET(self):
        server = self.server
        server.requests.append((self.path, self.headers.get("Authorization")))
        response = server.responses.pop(0) if server.responses else 200
        if response == "silence":
            server.shutdown_event.wait(5)
            return
        if isinstance(response, tuple):  # sent without a Content-Length
            status, headers, body = response
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)
            return
        self.send_response(response if isinstance(response, int) else 200)
        content_length = 10**12 if response == "huge" else len(server.body)
        self.send_header("Content-Length", str(content_length))
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(server.body[:1000] if response == "cut" else server.body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    """Yield a running `MockServer` that serves the geyser data."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with MockServer() as mock_server:
        threading.Thread(target=mock_server.serve_forever, args=[0.01]).start()
        yield mock_server
        mock_server.shutdown_event.set()
        mock_server.shutdown()
