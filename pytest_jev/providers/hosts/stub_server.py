"""A script that serves a catalog's tools over MCP, and answers each call from the step's script.

A host starts it for every step, so it uses only the standard library: the MCP SDK takes a second to import.
"""

import json
import sys
import threading
from typing import Any

# The host is about to be stopped, and would pay for another turn if it had the last result.
_LAST_RESULT_DELAY_S = 10
_PLAIN_RESULT = "ok"
_NO_SUCH_METHOD = -32601


class _Server:
    def __init__(self, served: dict[str, Any]) -> None:
        self._served = served
        self._names = {listing["name"]: name for name, listing in served["tools"].items()}
        self._picks = 0
        self._writing = threading.Lock()

    def answer(self, message: dict[str, Any]) -> None:
        method, given = message["method"], message.get("params") or {}
        if method == "initialize":
            self._reply(message, result=self._describe(given["protocolVersion"]))
        elif method == "ping":
            self._reply(message, result={})
        elif method == "tools/list":
            self._reply(message, result={"tools": list(self._served["tools"].values())})
        elif method == "tools/call" and given.get("name") in self._names:
            self._call(message, self._names[given["name"]])
        else:
            self._reply(message, error={"code": _NO_SUCH_METHOD, "message": "Method not found"})

    def _describe(self, protocol: str) -> dict[str, Any]:
        instructions = self._served["instructions"]
        return {
            "protocolVersion": protocol,
            "capabilities": {"tools": {}},
            "serverInfo": {"name": self._served["name"], "version": "1"},
            **({"instructions": instructions} if instructions else {}),
        }

    def _call(self, message: dict[str, Any], tool: str) -> None:
        with open(self._served["log"], "a", encoding="utf-8") as log:
            log.write(json.dumps({"tool": tool, "meta": message["params"].get("_meta")}) + "\n")
        text = self._served["lookups"].get(tool)
        if text is None:
            self._picks += 1
            text = self._take_result(tool, message["params"].get("arguments") or {})
        result = {"content": [{"type": "text", "text": text}]}
        if self._served["picks"] is None or self._picks < self._served["picks"]:
            self._reply(message, result=result)
            return
        timer = threading.Timer(_LAST_RESULT_DELAY_S, self._reply, [message], {"result": result})
        timer.daemon = True
        timer.start()

    def _take_result(self, tool: str, arguments: dict[str, Any]) -> str:
        """Use the result whose arguments agree most with the call's. The last is never used up."""
        entries = [entry for entry in self._served["results"] if entry["tool"] == tool]
        if not entries:
            return _PLAIN_RESULT
        best = max(
            entries, key=lambda entry: sum(i in arguments.items() for i in entry.get("args", {}).items())
        )
        if len(entries) > 1:
            self._served["results"].remove(best)
        return str(best["result"])

    def _reply(self, message: dict[str, Any], **outcome: Any) -> None:
        with self._writing:
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **outcome}), flush=True)


def _main() -> None:
    with open(sys.argv[1], encoding="utf-8") as file:
        server = _Server(json.load(file))
    for line in sys.stdin.buffer:
        message = json.loads(line)
        if "id" in message and "method" in message:
            server.answer(message)


if __name__ == "__main__":
    _main()
