# yaml-language-server: $schema=../.schemas/cases.json
# Model-written and model-labelled: an example, not a log of real use.
version: 1
agent: dev
catalog: dev
context: You maintain an image-resizing service in Node.
steps:
  - id: s1
    user: Edit the README so that it lists the environment variables we really use.
    calls:
      - tool: read_file
        args: {path: README.md}
        result: "## Settings\n- PORT\n- CACHE_DIR"
        ok: true
      - tool: search_workspace
        args: {query: process.env}
        result: "src/config.js:2: process.env.PORT\nsrc/config.js:3: process.env.CACHE_URL\nsrc/limits.js:1: process.env.MAX_PIXELS"
        ok: true
  - id: s2
    calls:
      - tool: terminal
        args: {command: head -5 src/config.js src/limits.js}
        result: "port: process.env.PORT ?? 8080,\ncache: process.env.CACHE_URL,\nconst max = process.env.MAX_PIXELS ?? 25e6;"
        ok: true
  - id: s3
    calls:
      - tool: write_file
        args: {path: README.md, old: "- PORT\n- CACHE_DIR", new: "- PORT (8080)\n- CACHE_URL\n- MAX_PIXELS (25 million)"}
        result: Edited README.md
        ok: true
  - id: s4
    user: Also write an .env.example with the same ones.
    calls:
      - {tool: write_file, args: {path: .env.example, new: "PORT=8080\nCACHE_URL=\nMAX_PIXELS=25000000\n"}, result: Created .env.example, ok: true}
  - id: s5
    calls:
      - {tool: report_done, args: {summary: The README and .env.example list the three variables that the code reads.}, result: Reported, ok: true}
  - id: s6
    user: Thanks!
    text: You're welcome.
