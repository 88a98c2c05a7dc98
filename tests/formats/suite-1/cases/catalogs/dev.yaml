version: 1
tools:
  - name: read_file
    description: Read a file.
    examples: [Show me money.py]
    priority: 0.5
    parameters: {type: object, properties: {path: {type: string, maxLength: 200}}}
  - {name: terminal, description: Run a command., kind: mcp, server: shell}
  - {name: 会议, description: 安排会议, kind: skill}
