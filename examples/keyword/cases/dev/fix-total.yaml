# yaml-language-server: $schema=../.schemas/cases.json
# Model-written and model-labelled: an example, not a log of real use.
version: 1
agent: dev
catalog: dev
context: You maintain a small billing library in Python. Tests run with pytest.
steps:
  - id: s1
    user: Totals are a cent short on some invoices. Read billing/money.py and fix it.
    text: I'll read the money helpers first.
    calls:
      - tool: read_file
        args: {path: billing/money.py}
        result: |
          def to_cents(amount):
              return int(amount * 100)

          def total(lines):
              return sum(to_cents(line.price) * line.quantity for line in lines)
        ok: true
  - id: s2
    text: int() cuts 19.99 * 100 down to 1998. I'll see who else depends on that.
    calls:
      - tool: search_workspace
        args: {query: to_cents}
        result: |
          billing/money.py:1: def to_cents(amount):
          billing/refunds.py:14: cents = to_cents(request.amount)
          tests/test_money.py:6: assert to_cents(2.5) == 250
        ok: true
  - id: s3
    calls:
      - tool: write_file
        args: {path: billing/money.py, old: int(amount * 100), new: round(amount * 100)}
        result: Edited billing/money.py
        ok: true
  - id: s4
    text: A test for the price that showed it.
    calls:
      - tool: write_file
        args: {path: tests/test_money.py, old: "== 250", new: "== 250\n    assert to_cents(19.99) == 1999"}
        result: Edited tests/test_money.py
        ok: true
  - id: s5
    calls:
      - {tool: terminal, args: {command: pytest -q}, result: 31 passed in 0.42s, ok: true}
  - id: s6
    calls:
      - tool: report_done
        args: {summary: to_cents truncated and now rounds. Refunds had the same fault. 31 tests pass.}
        result: Reported
        ok: true
  - id: s7
    text: Fixed. Prices were truncated to cents; they are now rounded, in refunds too.
