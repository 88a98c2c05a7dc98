"""How much input is read before it is refused. docs/files-and-settings.md lists these."""

MEGABYTE = 1024 * 1024
MAX_FILE_BYTES = 256 * MEGABYTE
MAX_YAML_BYTES = 32 * MEGABYTE
MAX_SETTINGS_BYTES = MEGABYTE
MAX_RESPONSE_BYTES = 8 * MEGABYTE
MAX_YAML_VALUES = 2_000_000
# Steps of a case file, or tools of a catalog.
MAX_ENTRIES = 100_000
MAX_DEPTH = 64
MAX_ROUTERS = 100
