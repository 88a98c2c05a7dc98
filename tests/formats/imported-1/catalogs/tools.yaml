# yaml-language-server: $schema=../.schemas/catalog.json
# Written by jev-routing import. Importing again keeps your changes to its values.
version: 1
tools:
- name: a
  description: Does a.
