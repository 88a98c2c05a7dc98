"""Undoes a Content-Encoding without letting a small body swell past the limit."""

import importlib
import sys
import zlib
from contextlib import suppress
from typing import Any

_ZSTD_MODULE = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"


def decompressor_for(encoding: str) -> Any:
    """An object with `decompress(data, max_length)`, or None for an encoding that cannot be read here."""
    if encoding in ("gzip", "x-gzip", "deflate"):
        # This window size takes both gzip's and zlib's header.
        return zlib.decompressobj(zlib.MAX_WBITS | 32)
    # The official SDK compresses by default wherever it can import this module.
    if encoding == "zstd":
        with suppress(ImportError):
            return importlib.import_module(_ZSTD_MODULE).ZstdDecompressor()
    return None


def decompressed(content: bytes, encoding: str, limit: int) -> bytes:
    """Stops one byte past the limit. Content that is not in the encoding is given back as it is."""
    decompressor = decompressor_for(encoding.strip().lower())
    if decompressor:
        # Each codec has an error class of its own.
        with suppress(Exception):
            return bytes(decompressor.decompress(content, limit + 1))
    return content
