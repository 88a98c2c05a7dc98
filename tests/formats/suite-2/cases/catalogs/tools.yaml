version: 1
tools:
- {name: read, description: Read a file., parameters: {properties: {path: {type: string}}}}
- {name: write, description: Save text to disk or open the notes.}
