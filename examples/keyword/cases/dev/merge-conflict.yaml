# yaml-language-server: $schema=../.schemas/cases.json
# Model-written and model-labelled: an example, not a log of real use.
version: 1
agent: dev
catalog: dev
context: You work on a Python scheduling service, on the branch reminders.
steps:
  - id: s1
    user: Merge main into this branch with git and sort out any conflicts.
    calls:
      - {tool: terminal, args: {command: git fetch -q && git merge origin/main}, result: "CONFLICT (content): Merge conflict in app/defaults.py", ok: false}
  - id: s2
    calls:
      - {tool: terminal, args: {command: git diff --diff-filter=U}, result: " +REMIND_HOURS = 24\n+ REMIND_HOURS = 2", ok: true}
  - id: s3
    calls:
      - tool: terminal
        args: {command: git log --merge --oneline -- app/defaults.py}
        result: "c03e7aa Remind two hours ahead, as support asked\n5d2b910 Remind a day ahead, as sales asked"
        ok: true
  - id: s4
    calls:
      - {tool: report_blocked, args: {reason: "Both sides changed the reminder on purpose: 24 hours here, 2 on main. Which should stay?"}, result: Reported, ok: true}
  - id: s5
    user: Keep main's.
    calls:
      - {tool: terminal, args: {command: git checkout --theirs app/defaults.py && git commit -qa --no-edit}, result: Updated 1 path from the index, ok: true}
  - id: s6
    calls:
      - {tool: terminal, args: {command: pytest -q}, result: 112 passed in 6.0s, ok: true}
  - id: s7
    calls:
      - {tool: report_done, args: {summary: "Merged, with reminders two hours ahead. Tests pass."}, result: Reported, ok: true}
