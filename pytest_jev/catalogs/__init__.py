"""Where tools come from: files, code, MCP servers and skills."""
