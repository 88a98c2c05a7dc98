# Model-written and model-labelled. A stored sample: later releases must read it as it is.
version: 1
agent: dev
catalog: dev
group: task-7
context: You maintain a billing library.
tags: [billing]
steps:
  - id: s1
    user: Totals are a cent short.
    text: I'll read the formatter.
    calls:
      - {tool: read_file, args: {path: money.py, start: 1}, result: "def total(é", ok: true}
  - calls:
      - {tool: terminal, args: {command: cat tax.py}, result: No such file, ok: false}
    must: true
  - {user: Go on, calls: [{tool: terminal}], skip: The log lost its result}
  - text: Fixed.
