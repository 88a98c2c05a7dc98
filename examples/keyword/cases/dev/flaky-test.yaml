# yaml-language-server: $schema=../.schemas/cases.json
# Model-written and model-labelled: an example, not a log of real use.
version: 1
agent: dev
catalog: dev
context: You work on a subscription service in Python. CI runs pytest in UTC.
steps:
  - id: s1
    user: test_trial_ends fails in CI about once a day and never on my laptop. Run it and see what you get.
    calls:
      - {tool: terminal, args: {command: pytest -q -k test_trial_ends}, result: "1 passed, 87 deselected in 0.31s", ok: true}
  - id: s2
    calls:
      - tool: terminal
        args: {command: grep -rn -A6 'def test_trial_ends' tests/}
        result: |
          tests/test_trials.py:40:def test_trial_ends():
          tests/test_trials.py-41-    trial = start_trial(days=14)
          tests/test_trials.py-42-    assert trial.ends == date.today() + timedelta(days=14)
        ok: true
  - id: s3
    calls:
      - tool: terminal
        args: {command: "sed -n '1,30p' app/trials.py"}
        result: "def start_trial(days):\n    today = datetime.now(BILLING_ZONE).date()\n    return Trial(ends=today + timedelta(days=days))"
        ok: true
  - id: s4
    text: The code uses the billing time zone and the test the machine's. They disagree around midnight.
    calls:
      - tool: write_file
        args: {path: tests/test_trials.py, old: date.today(), new: datetime.now(BILLING_ZONE).date()}
        result: Edited tests/test_trials.py
        ok: true
  - id: s5
    calls:
      - tool: terminal
        args: {command: "for zone in UTC Pacific/Kiritimati Pacific/Pago_Pago; do TZ=$zone pytest -q -k test_trial_ends; done"}
        result: "1 passed\n1 passed\n1 passed"
        ok: true
  - id: s6
    calls:
      - {tool: report_done, args: {summary: The test took today's date in the wrong zone. It now passes in three zones.}, result: Reported, ok: true}
  - id: s7
    user: Nice. So customers were never affected?
    text: Right. Only the test's expected date was wrong.
