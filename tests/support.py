"""A loopback stand-in for a service. Its answers are the tests' own, never a real model's."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MOCK_MODEL = "mock-1"


def choice_answer(choice, probabilities=None, *, model=MOCK_MODEL, cost=0.00001):
    answer = {"type": "choice", "choice": choice, "probabilities": probabilities or {choice: 1}}
    usage = {"input_tokens": 240, "output_tokens": 20} | ({} if cost is None else {"cost": cost})
    return {"model": model, "answers": {"route": answer | {"confidence": 0.9}}, "usage": usage}


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        """Tests hang up on purpose."""


class Service:
    """`answer(body)` gives a dict, (status, body[, headers]), or None to drop the connection.

    The body of a GET is {"path": ...}. A response body may be a dict, text, bytes or an iterator of bytes.
    """

    def __init__(self, answer):
        self.answer = answer
        self.requests = []
        self.headers = []
        self.connections = set()
        self._server = _Server(("127.0.0.1", 0), self._handler())
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def _handler(service):
        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_GET(self):
                self.reply({"path": self.path})

            do_CONNECT = do_GET

            def do_POST(self):
                self.reply(json.loads(self.rfile.read(int(self.headers["content-length"]))))

            def reply(self, body):
                service.requests.append(body)
                service.headers.append(self.headers)
                service.connections.add(self.client_address)
                answer = service.answer(body)
                if answer is None:
                    self.close_connection = True
                    return
                status, content, headers = (
                    (*answer, {})[:3] if isinstance(answer, tuple) else (200, answer, {})
                )
                content = json.dumps(content) if isinstance(content, dict | list) else content
                content = content.encode() if isinstance(content, str) else content
                whole = isinstance(content, bytes)
                framing = {"content-length": len(content)} if whole else {"connection": "close"}
                self.send_response(status)
                for name, value in ({"content-type": "application/json"} | framing | headers).items():
                    self.send_header(name, str(value))
                self.end_headers()
                for chunk in [content] if whole else content:
                    self.wfile.write(chunk)

            def log_message(self, *_):
                pass

        return Handler
