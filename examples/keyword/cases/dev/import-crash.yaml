# yaml-language-server: $schema=../.schemas/cases.json
# Model-written and model-labelled: an example, not a log of real use.
version: 1
agent: dev
catalog: dev
context: You maintain a nightly job in Python that imports suppliers' price lists.
steps:
  - id: s1
    user: "Last night's import died with KeyError: 'sku'. The log is in logs/import.log."
    calls:
      - tool: terminal
        args: {command: tail -n 20 logs/import.log}
        result: "reading inbox/prices-0612.csv\n  File \"importer/rows.py\", line 9, in parse\nKeyError: 'sku'"
        ok: true
  - id: s2
    calls:
      - tool: read_file
        args: {path: importer/rows.py}
        result: "with open(path, encoding=\"utf-8\") as file:\n    for row in csv.DictReader(file):\n        yield Price(row[\"sku\"], row[\"price\"])"
        ok: true
  - id: s3
    calls:
      - {tool: terminal, args: {command: "head -c 12 inbox/prices-0612.csv | od -c"}, result: "0000000 357 273 277 s k u , p r i c e", ok: true}
  - id: s4
    text: The file starts with a byte order mark, which ends up in the first column's name.
    calls:
      - {tool: write_file, args: {path: importer/rows.py, old: utf-8, new: utf-8-sig}, result: Edited importer/rows.py, ok: true}
  - id: s5
    calls:
      - {tool: terminal, args: {command: "head -3 inbox/prices-0612.csv > tests/samples/bom.csv"}, result: "", ok: true}
  - id: s6
    calls:
      - {tool: terminal, args: {command: pytest -q && python -m importer --dry-run inbox/prices-0612.csv}, result: "15 passed\n2,208 prices read", ok: true}
  - id: s7
    calls:
      - {tool: report_done, args: {summary: The importer now accepts a byte order mark. Last night's file still needs a real run.}, result: Reported, ok: true}
  - id: s8
    user: What's a byte order mark?
    text: Three invisible bytes that some programs, spreadsheets among them, put at the start of a UTF-8 file.
