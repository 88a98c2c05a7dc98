# yaml-language-server: $schema=../.schemas/cases.json
# Model-written and model-labelled: an example, not a log of real use.
version: 1
agent: dev
catalog: dev
context: You maintain a JavaScript date-formatting package.
steps:
  - id: s1
    user: Release 2.4.1 with the locale fix that was merged yesterday.
    calls:
      - tool: terminal
        args: {command: git status --short && git log --oneline -3}
        result: "9a1c0de Fix month names in pt-BR\n77f02b1 2.4.0\n31d9e44 Add ISO week tokens"
        ok: true
  - id: s2
    calls:
      - {tool: read_file, args: {path: RELEASING.md}, result: "1. Add the version to CHANGELOG.md\n2. npm version patch\n3. npm publish", ok: true}
  - id: s3
    calls:
      - tool: write_file
        args: {path: CHANGELOG.md, old: "## 2.4.0", new: "## 2.4.1\n- Fix month names in pt-BR\n\n## 2.4.0"}
        result: Edited CHANGELOG.md
        ok: true
  - id: s4
    calls:
      - {tool: terminal, args: {command: "git commit -qam 'Note 2.4.1' && npm test && npm version patch"}, result: "212 passing\nv2.4.1", ok: true}
  - id: s5
    calls:
      - {tool: terminal, args: {command: npm publish}, result: "npm error code ENEEDAUTH\nnpm error This command requires you to be logged in.", ok: false}
  - id: s6
    calls:
      - {tool: report_blocked, args: {reason: v2.4.1 is tagged. Publishing needs a maintainer's npm login.}, result: Reported, ok: true}
  - id: s7
    user: OK, I'll publish it myself.
    text: Everything else is ready; npm publish is the only step left.
