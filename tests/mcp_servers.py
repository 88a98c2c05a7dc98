"""Real SDK servers for the tests: on loopback in a thread or, run as a script, on stdio."""

import json
import os
import socket
import threading
import time

import uvicorn
from mcp import types
from mcp.server import MCPServer
from mcp.server.lowlevel import Server

# A script that starts quickly, lists tools.json, and counts its starts.
LISTING_SERVER = """
import json, sys
open("starts", "a").write("x")
info = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
info["serverInfo"] = {"name": "shop", "version": "1"}
listed = json.load(open("tools.json")).items()
tools = [{"name": name, "description": text, "inputSchema": {"type": "object"}} for name, text in listed]
results = {"initialize": info, "tools/list": {"tools": tools}}
for message in map(json.loads, sys.stdin):
    reply = {"error": {"code": -32601, "message": "no"}}
    if message["method"] in results:
        reply = {"result": results[message["method"]]}
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
"""


def paged_server(name, tools, cursors=("", "b", "c", "d")):
    """Serves a dict of name to description, two a page. Its first cursor is the empty string."""

    async def list_tools(context, params):
        page = 0 if params is None or params.cursor is None else cursors.index(params.cursor) + 1
        listed = [
            types.Tool(name=n, description=d, input_schema={"type": "object"}) for n, d in tools.items()
        ]
        more = len(listed) > 2 * page + 2
        return types.ListToolsResult(
            tools=listed[2 * page : 2 * page + 2], next_cursor=cursors[page] if more else None
        )

    return Server(name, on_list_tools=list_tools)


def notes_server():
    server = MCPServer("notes")

    @server.tool(description=f"Save a note for {os.environ.get('NOTES_TOKEN', 'nobody')}.")
    def save_note(text: str) -> str:
        return text

    return server


def handshake_only(app, seen):
    """The app as servers were before `server/discover`. `seen` collects the methods that it is sent."""

    async def older(scope, receive, send):
        if scope.get("method") != "POST":
            return await app(scope, receive, send)
        messages = [await receive()]
        while messages[-1].get("more_body"):
            messages.append(await receive())
        seen.append(json.loads(b"".join(message["body"] for message in messages)).get("method"))
        if seen[-1] == "server/discover":
            await send({"type": "http.response.start", "status": 400, "headers": []})
            return await send({"type": "http.response.body", "body": b"Missing session ID"})

        async def again():
            return messages.pop(0) if messages else await receive()

        return await app(scope, again, send)

    return older


class Running:
    def __init__(self, app, port=0):
        self._socket = socket.create_server(("127.0.0.1", port))
        self.port = self._socket.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/mcp"
        self._server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
        self._thread = threading.Thread(target=self._server.run, args=([self._socket],), daemon=True)

    def __enter__(self):
        self._thread.start()
        while self._thread.is_alive() and not self._server.started:
            time.sleep(0.005)
        return self

    def __exit__(self, *_):
        self._server.should_exit = True
        self._thread.join()


def serving(name, tools, port=0):
    return Running(paged_server(name, tools).streamable_http_app(json_response=True), port)


if __name__ == "__main__":
    notes_server().run()
