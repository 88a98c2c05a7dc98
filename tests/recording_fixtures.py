import os
import shutil
import socket
import ssl
import subprocess
from types import SimpleNamespace

import pytest
from recording_project import KEY, Project, right
from support import Service

from pytest_jev.cassettes.spending import bills
from pytest_jev.providers.transport import http


@pytest.fixture
def service():
    with Service(right) as running:
        yield running


@pytest.fixture
def project(pytester, service, capsys, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("MOCK_KEY", KEY)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setattr(http, "FIRST_WAIT_S", 0)
    monkeypatch.setattr(bills, "WAITS_S", (0, 0))
    return Project(pytester, service, capsys)


@pytest.fixture
def proxy(project, service, tmp_path, monkeypatch):
    """Makes the service an HTTPS proxy that itself answers for `url`, where nothing listens."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    key, certificate, targets = tmp_path / "key.pem", tmp_path / "certificate.pem", []
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=loopback"
    options = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *options], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)

    def connect(handler):
        targets.append(handler.path)
        handler.send_response(200)
        handler.end_headers()
        with context.wrap_socket(handler.connection.dup(), server_side=True) as secured:
            type(handler)(secured, handler.client_address, handler.server)
        handler.close_connection = True

    service._server.RequestHandlerClass.do_CONNECT = connect
    monkeypatch.setenv("HTTPS_PROXY", service.url)
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
        monkeypatch.setenv(name, str(certificate))
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        yield SimpleNamespace(url=f"https://127.0.0.1:{not_listening.getsockname()[1]}", tunnels=targets)
