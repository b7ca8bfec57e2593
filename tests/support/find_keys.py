# SPDX-License-Identifier: BSD-3-Clause
"""Print a line for each kind of key that is in a file, or in the memory of a process.

    find_keys.py FILE|PID...

The keys are those in three files of the working folder: `every-key` has lines of key files,
`key-log` is a key log, and `ephemerals` is what actor.c writes. Half of a key counts, since that
is what a vector register or a round key holds.
"""

import hashlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

EPOCHS = 4
CHUNK_BYTES = 1 << 18
OVERLAP_BYTES = 64
ZEROES = bytes(CHUNK_BYTES + OVERLAP_BYTES)


def words(name: str, column: int) -> set[bytes]:
    return {line.split()[column] for line in Path(name).read_bytes().splitlines()}


def keys() -> Iterator[tuple[str, bytes]]:
    for text in words("every-key", 1):
        key = bytes.fromhex(text.decode())
        yield "text", text
        yield "key", key
        yield "psk", hashlib.blake2b(key=key, person=b"sluice psk", digest_size=32).digest()
    for text in words("key-log", 3):
        key = bytes.fromhex(text.decode())
        yield "log", text
        for _ in range(EPOCHS):
            yield "packet", key
            key = AESGCM(key).encrypt(bytes(4) + b"\xff" * 8, bytes(32), None)[:32]
    ephemerals = Path("ephemerals").read_bytes()
    for at in range(0, len(ephemerals), 32):
        # X25519 changes bits of the first byte and of the last.
        yield "ephemeral", ephemerals[at + 1:at + 31]


def memory(pid: str) -> Iterator[tuple[str, bytes]]:
    """All that can be written, whether or not a core file would have it."""
    maps = Path(f"/proc/{pid}/smaps").read_text()
    pattern = r"^(\w+)-(\w+) .w.(.) \S+ \S+ \S+ *([^\n]*).*?^Rss: +(\d+)"
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as mem:
        for start, end, sharing, name, resident in re.findall(pattern, maps, re.M | re.S):
            if sharing == "p" and resident == "0":
                continue
            for at in range(int(start, 16), int(end, 16), CHUNK_BYTES):
                mem.seek(at)
                yield f"{name} at {at:x}", mem.read(min(len(ZEROES), int(end, 16) - at))


def contents(name: str) -> Iterator[tuple[str, bytes]]:
    data = Path(name).read_bytes()
    for at in range(0, len(data), CHUNK_BYTES):
        yield f"offset {at:x}", data[at:at + len(ZEROES)]


def main() -> None:
    halves = {(kind, half) for kind, key in keys()
              for half in (key[:len(key) // 2], key[len(key) // 2:])}
    found = set()
    for name in sys.argv[1:]:
        for place, data in memory(name) if name.isdigit() else contents(name):
            if not ZEROES.startswith(data):
                found |= {f"{kind} in {name}, {place} + {data.find(half):x}"
                          for kind, half in halves if half in data}
    for line in sorted(found):
        print(line)


main()
