version: 1
agent: dev
catalog: dev
context: You maintain a library.
steps:
  - user: Größe is wrong.
    text: I'll read it.
    calls: [{tool: read, args: {path: a.py, line: 3}, result: "x = 1\n", ok: true}]
  - user: Now fix it.
    calls: [{tool: write}]
  - text: Fixed.
