"""Chat messages, in the shapes of every API and framework, read into one."""
