"""The objects of agent frameworks, read as the framework would show them to its model."""
