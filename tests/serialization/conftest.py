import hashlib
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from huggingface_hub import close_session, constants


class MockHubHandler(BaseHTTPRequestHandler):
    """Serves `server.files`, a mapping from URL path to content, with the Hub's headers."""

    def parse_request(self):
        is_valid = super().parse_request()
        self.server.requests.append((self.command, self.path))
        return is_valid

    def do_HEAD(self):
        content = self.server.files.get(self.path, b"")
        self.send_response(200 if content else 404)
        self.send_header("Content-Length", str(len(content)))
        if content:
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("X-Repo-Commit", hashlib.sha1(content).hexdigest())
        else:
            self.send_header("X-Error-Code", "RepoNotFound")
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.server.files.get(self.path, b""))

    def log_message(self, *arguments):
        """Suppress the access log."""


@pytest.fixture
def mock_hub(monkeypatch, tmp_path_factory, tmp_path):
    """A local server in place of the Hub, and an empty working directory."""
    server = HTTPServer(("127.0.0.1", 0), MockHubHandler)
    server.files, server.requests = {}, []
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    endpoint = f"http://127.0.0.1:{server.server_port}"
    for name, value in {
        "ENDPOINT": endpoint,
        "HUGGINGFACE_CO_URL_TEMPLATE": endpoint + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(tmp_path_factory.mktemp("hub-cache")),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        "HF_HUB_DISABLE_TELEMETRY": True,
    }.items():
        monkeypatch.setattr(constants, name, value)
    create_connection = socket.create_connection

    def connect_to_mock_only(address, *arguments, **options):
        assert address == server.server_address
        return create_connection(address, *arguments, **options)

    monkeypatch.setattr(socket, "create_connection", connect_to_mock_only)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    close_session()
    yield server
    server.shutdown()
    server.server_close()
