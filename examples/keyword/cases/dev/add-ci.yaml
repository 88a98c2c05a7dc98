# yaml-language-server: $schema=../.schemas/cases.json
# Model-written and model-labelled: an example, not a log of real use.
version: 1
agent: dev
catalog: dev
context: You work on a Rust library for parsing calendar files.
steps:
  - id: s1
    user: We have no CI. Create a workflow file that runs the tests and clippy on pull requests.
    calls:
      - {tool: read_file, args: {path: Cargo.toml}, result: "[package]\nname = \"calparse\"\nrust-version = \"1.78\"", ok: true}
  - id: s2
    calls:
      - {tool: terminal, args: {command: mkdir -p .github/workflows}, result: "", ok: true}
  - id: s3
    calls:
      - tool: terminal
        args:
          command: |
            cat > .github/workflows/ci.yml <<'END'
            on: pull_request
            jobs:
              test:
                runs-on: ubuntu-latest
                steps:
                  - uses: actions/checkout@v4
                  - run: cargo test && cargo clippy -- -D warnings
            END
        result: ""
        ok: true
  - id: s4
    text: I'll check that it would pass today.
    calls:
      - tool: terminal
        args: {command: cargo test -q && cargo clippy -q -- -D warnings}
        result: "test result: ok. 41 passed\nerror: unneeded `return` statement\n --> src/rule.rs:88:5\n88 | return Ok(rule);"
        ok: false
  - id: s5
    calls:
      - {tool: write_file, args: {path: src/rule.rs, old: return Ok(rule);, new: Ok(rule)}, result: Edited src/rule.rs, ok: true}
  - id: s6
    calls:
      - {tool: terminal, args: {command: cargo clippy -q -- -D warnings}, result: "", ok: true}
  - id: s7
    calls:
      - {tool: report_done, args: {summary: Added the workflow and mended the one lint that would have failed it.}, result: Reported, ok: true}
