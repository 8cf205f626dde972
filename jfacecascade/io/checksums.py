"""Telling whether a file's content has changed."""

import zlib
from pathlib import Path


def checksum_of(path: Path) -> int:
    return zlib.crc32(path.read_bytes())
