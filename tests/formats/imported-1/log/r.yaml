# yaml-language-server: $schema=../.schemas/cases.json
# Written by jev-routing import. Importing again keeps your changes to its values.
version: 1
catalog: tools
steps:
- id: s1
  user: Hi
  expect: [b]
  calls:
  - tool: a
- id: s2
  calls:
  - tool: b
  skip: 'calls only tools outside the catalog: b'
