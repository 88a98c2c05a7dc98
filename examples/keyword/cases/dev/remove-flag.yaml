# yaml-language-server: $schema=../.schemas/cases.json
# Model-written and model-labelled: an example, not a log of real use.
version: 1
agent: dev
catalog: dev
context: You work on a Ruby on Rails storefront.
steps:
  - id: s1
    user: The new_search flag has been on for everyone since spring. Get rid of it.
    calls:
      - tool: search_workspace
        args: {query: new_search}
        result: "config/flags.yml:4: new_search: true\napp/controllers/search_controller.rb:5: engine = flag?(:new_search) ? Search : LegacySearch"
        ok: true
  - id: s2
    calls:
      - tool: write_file
        args: {path: app/controllers/search_controller.rb, old: "flag?(:new_search) ? Search : LegacySearch", new: Search}
        result: Edited app/controllers/search_controller.rb
        ok: true
      - {tool: write_file, args: {path: config/flags.yml, old: "new_search: true\n", new: ""}, result: Edited config/flags.yml, ok: true}
  - id: s3
    calls:
      - {tool: search_workspace, args: {query: LegacySearch}, result: "app/models/legacy_search.rb:1: class LegacySearch", ok: true}
  - id: s4
    calls:
      - {tool: terminal, args: {command: git rm -q app/models/legacy_search.rb && bin/rails test}, result: "203 runs, 0 failures", ok: true}
  - id: s5
    calls:
      - {tool: report_done, args: {summary: Removed the flag and the search class that only it used.}, result: Reported, ok: true}
