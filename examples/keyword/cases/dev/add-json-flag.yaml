# yaml-language-server: $schema=../.schemas/cases.json
# Model-written and model-labelled: an example, not a log of real use.
version: 1
agent: dev
catalog: dev
context: You work on a command-line backup tool in Python, built with argparse.
steps:
  - id: s1
    user: Add a --json flag to the list command so I can pipe it into jq.
    calls:
      - tool: terminal
        args: {command: ls src/backup src/backup/commands}
        result: "src/backup: __init__.py cli.py commands store.py\nsrc/backup/commands: create.py list.py restore.py"
        ok: true
  - id: s2
    calls:
      - tool: read_file
        args: {path: src/backup/commands/list.py}
        result: |
          def add_arguments(parser):
              parser.add_argument("--all", action="store_true")

          def run(args):
              for snapshot in store.snapshots(args.all):
                  print(snapshot.id, snapshot.created, snapshot.size)
        ok: true
      - tool: read_file
        args: {path: src/backup/store.py, start: 1, end: 20}
        result: "@dataclass\nclass Snapshot:\n    id: str\n    created: datetime\n    size: int"
        ok: true
  - id: s3
    calls:
      - tool: write_file
        args:
          path: src/backup/commands/list.py
          old: "def run(args):"
          new: |2
                parser.add_argument("--json", action="store_true")

            def run(args):
                if args.json:
                    return print(json.dumps([asdict(s) for s in store.snapshots(args.all)]))
        result: Edited src/backup/commands/list.py
        ok: true
  - id: s4
    calls:
      - tool: terminal
        args: {command: "python -m backup list --json | jq length"}
        result: "TypeError: Object of type datetime is not JSON serializable"
        ok: false
  - id: s5
    text: The dates need turning into text.
    calls:
      - tool: write_file
        args: {path: src/backup/commands/list.py, old: "(args.all)]))", new: "(args.all)], default=str))"}
        result: Edited src/backup/commands/list.py
        ok: true
  - id: s6
    calls:
      - {tool: terminal, args: {command: "python -m backup list --json | jq length && pytest -q"}, result: "4\n18 passed in 1.10s", ok: true}
  - id: s7
    calls:
      - {tool: report_done, args: {summary: "list --json prints an array of snapshots, which jq parses."}, result: Reported, ok: true}
