# yaml-language-server: $schema=../.schemas/cases.json
# Model-written and model-labelled: an example, not a log of real use.
version: 1
agent: dev
catalog: dev
context: You maintain a Python API server. Dependencies are pinned in requirements.txt.
steps:
  - id: s1
    user: Upgrade us to pydantic 2 and fix whatever breaks.
    calls:
      - {tool: terminal, args: {command: cat requirements.txt}, result: "flask==3.0.3\npydantic==1.10.15", ok: true}
  - id: s2
    calls:
      - {tool: write_file, args: {path: requirements.txt, old: pydantic==1.10.15, new: pydantic==2.9.2}, result: Edited requirements.txt, ok: true}
  - id: s3
    calls:
      - {tool: terminal, args: {command: pip install -q -r requirements.txt}, result: "", ok: true}
  - id: s4
    calls:
      - tool: terminal
        args: {command: "pytest -q 2>&1 | tail -5"}
        result: "api/schemas.py:12: PydanticUserError: `regex` is removed. use `pattern` instead\n1 error in 0.52s"
        ok: true
  - id: s5
    calls:
      - tool: read_file
        args: {path: api/schemas.py}
        result: "class Signup(BaseModel):\n    handle: str = Field(regex=HANDLE)"
        ok: true
  - id: s6
    calls:
      - {tool: write_file, args: {path: api/schemas.py, old: regex=HANDLE, new: pattern=HANDLE}, result: Edited api/schemas.py, ok: true}
  - id: s7
    calls:
      - {tool: terminal, args: {command: pytest -q}, result: "64 passed, 2 warnings in 2.8s\napi/views.py:33: The `dict` method is deprecated", ok: true}
  - id: s8
    calls:
      - {tool: terminal, args: {command: 'sed -i ''s/\.dict()/.model_dump()/'' api/views.py'}, result: "", ok: true}
  - id: s9
    calls:
      - {tool: terminal, args: {command: pytest -q -W error}, result: 64 passed in 2.7s, ok: true}
  - id: s10
    calls:
      - {tool: report_done, args: {summary: On pydantic 2.9.2. 64 tests pass without warnings.}, result: Reported, ok: true}
