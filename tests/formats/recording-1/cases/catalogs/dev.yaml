version: 1
tools:
  - {name: read, description: Read a file., examples: [open it], parameters: {type: object}}
  - {name: write, description: 'Write a "file".'}
  - {name: 会议}
