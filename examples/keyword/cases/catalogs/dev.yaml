# yaml-language-server: $schema=../.schemas/catalog.json
# Model-written and model-labelled: an example, not a log of real use.
version: 1
tools:
  - name: read_file
    description: Read a file of the workspace, whole or a range of its lines. Use it when you know the path.
    parameters:
      type: object
      properties: {path: {type: string}, start: {type: integer}, end: {type: integer}}
      required: [path]
  - name: search_workspace
    description: Search the workspace for a word or pattern, to find where something is defined or used.
    parameters:
      type: object
      properties: {query: {type: string}}
      required: [query]
  - name: write_file
    description: Create a file, or edit one by replacing the text `old` with `new`.
    parameters:
      type: object
      properties: {path: {type: string}, old: {type: string}, new: {type: string}}
      required: [path, new]
  - name: terminal
    description: Run a shell command in the workspace, such as tests, a build, a linter, git or a package manager.
    parameters:
      type: object
      properties: {command: {type: string}}
      required: [command]
  - name: report_done
    description: Report that the task is finished, with a summary of what changed and how it was checked.
    parameters:
      type: object
      properties: {summary: {type: string}}
      required: [summary]
  - name: report_blocked
    description: Report that you cannot go on without access, a credential or a decision, and say what you need.
    parameters:
      type: object
      properties: {reason: {type: string}}
      required: [reason]
