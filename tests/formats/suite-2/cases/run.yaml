version: 1
catalog: tools
cases:
- {id: notes, user: Open the notes file, expect: [read]}
- {id: size, user: Read Größe.txt, expect: [read]}
- {id: draft, user: Save this text, expect: [write]}
- {id: thanks, user: Thanks, expect: []}
