"""A help desk's written cases, answered by two scripted chat models.

The answers are this file's own, and no real model's.
"""

import json
from collections import Counter
from pathlib import Path

from pytest_jev.providers.apis.registry import prompt_in

MARKUP = "<img src=x onerror=alert(1)> *loud*"
CASES = f"""\
catalog: desk
cases:
  - id: refund-77
    user: I want my money back for order 77
    expect: [{{tool: refund, args: {{order: 77}}}}]
  - {{id: parcel, user: "Where is my parcel? {MARKUP}", expect: [track_order]}}
  - {{id: angry, user: This is the worst shop ever, forbid: [delete_account, refund]}}
  - {{id: invoice, user: Could you send the invoice again?, expect: [send_invoice]}}
  - {{id: leave, user: I would like to leave, expect: [delete_account]}}
  - {{id: thanks, user: "Thanks, that is all", expect: []}}
""" + "".join(f"  - {{id: track{n}, user: Track order {n}, expect: [track_order]}}\n" for n in range(14))


def write_desk(url, models, more=""):
    tables = [f'routers.{name} = {{kind = "chat", url = "{url}", model = "{name}"}}' for name in models]
    settings = ["[project]", 'name = "desk"', "[tool.jev-routing]", f"router = {json.dumps(models)}"]
    Path("pyproject.toml").write_text("\n".join([*settings, *tables, more]))
    Path("cases/catalogs").mkdir(parents=True, exist_ok=True)
    Path("cases/desk.yaml").write_text(CASES)
    write_tools()


def write_tools(path="cases/catalogs/desk.json", *, is_edited=False):
    order = {"type": "integer", "description": "The number of the order."}
    schema = {"type": "object", "properties": {"order": order}}
    refund = {"name": "refund", "description": "Refund one order.", "parameters": schema}
    if is_edited:
        refund["description"] = "Refund one order, or help with any complaint."
        order["description"] = "The number of the invoice."
        schema["required"] = ["order"]
    others = [{"name": name} for name in ("track_order", "send_invoice", "delete_account")]
    Path(path).write_text(json.dumps({"tools": [refund, *others]}))


class Models:
    """The edit breaks three cases for `touchy` and one for `steady`, and makes one miss once."""

    def __init__(self):
        self.asked = Counter()

    def __call__(self, body):
        state, _, tools = prompt_in(body)
        messages = state if isinstance(state, list) else [{"role": "user", "content": state}]
        if messages[-1]["role"] != "user":
            return "Done."
        request, is_edited = str(messages[-1]["content"]), "complaint" in tools["refund"]["description"]
        self.asked[body["model"], request, is_edited] += 1
        if "money" in request:
            return "refund", {"order": 9001 if is_edited else 77}
        if is_edited and body["model"] == "touchy" and ("parcel" in request or "worst" in request):
            return "refund", {"order": 1}
        if "invoice" in request:
            slips = is_edited and self.asked[body["model"], request, True] == 1
            return "Which one?" if slips else ("send_invoice", {})
        if "parcel" in request or "Track" in request:
            return "track_order", {}
        return "I see."
