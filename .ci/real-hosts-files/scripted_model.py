"""A stand-in for Anthropic's and OpenAI's streaming APIs, which plays a script for each request's text."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count


class ScriptedModel(ThreadingHTTPServer):
    """A script is a list of turns, each a list of (tool, input). After the last, the model says "Done"."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.scripts = {}
        # The status, the headers and the body with which to refuse every request.
        self.refusal = None
        self.renewed_login = None
        self.requests = []
        self.logins = set()
        self.ids = count()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    @property
    def seen(self):
        return "\n".join(self.requests)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        # This status makes Codex give up on WebSockets at once.
        self.reply(426 if self.headers["upgrade"] else 404, {}, "{}")

    def do_POST(self):
        model, body = self.server, self.rfile.read(int(self.headers["content-length"])).decode()
        path = self.path.partition("?")[0]
        if path == "/oauth/token":
            return self.reply(200, {}, json.dumps(model.renewed_login))
        if not path.endswith(("/messages", "/responses")):
            return self.reply(404, {}, "{}")
        model.requests.append(body)
        login = (self.headers["authorization"] or "").removeprefix("Bearer ")
        model.logins.add(login)
        if not login:
            return self.reply(401, {}, '{"error": {"message": "Missing bearer authentication"}}')
        if model.refusal:
            return self.reply(*model.refusal)
        script = next((turns for text, turns in model.scripts.items() if text in body), [])
        turn = len(set(re.findall(r"_turn(\d+)_", body)))
        calls = script[turn] if turn < len(script) else []
        calls = [(f"call_turn{turn}_{next(model.ids)}", *call) for call in calls]
        stream = stream_message if path.endswith("/messages") else stream_response
        events = stream(f"reply_{next(model.ids)}", json.loads(body)["model"], calls)
        text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        return self.reply(200, {"content-type": "text/event-stream"}, text)

    def reply(self, status, headers, body):
        self.send_response(status)
        usual = {"content-type": "application/json", "content-length": len(body), "connection": "close"}
        for name, value in (usual | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


def stream_message(reply_id, model, calls):
    usage = {"input_tokens": 1000, "output_tokens": 1}
    message = {"id": reply_id, "type": "message", "role": "assistant", "model": model, "content": []}
    yield {"type": "message_start", "message": message | {"usage": usage}}
    blocks = [
        (
            {"type": "tool_use", "id": call_id, "name": tool, "input": {}},
            {"type": "input_json_delta", "partial_json": json.dumps(given)},
        )
        for call_id, tool, given in calls
    ]
    words = [({"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."})]
    for index, (block, delta) in enumerate(blocks or words):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    end = {"stop_reason": "tool_use" if calls else "end_turn"}
    yield {"type": "message_delta", "delta": end, "usage": {"output_tokens": 20}}
    yield {"type": "message_stop"}


def stream_response(reply_id, model, calls):
    yield {"type": "response.created", "response": {"id": reply_id}}
    items = [
        {"type": "custom_tool_call", "call_id": call_id, "name": tool, "input": given}
        for call_id, tool, given in calls
    ]
    words = [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}]
    for item in items or words:
        yield {"type": "response.output_item.done", "item": item}
    usage = {"input_tokens": 1000, "output_tokens": 20, "total_tokens": 1020}
    yield {"type": "response.completed", "response": {"id": reply_id, "model": model, "usage": usage}}
