# SPDX-License-Identifier: BSD-3-Clause
# dissononce has no type annotations.
# mypy: disable-error-code="import"
"""A second implementation of the sealed frames talks to a real process, in both roles, on loopback.

    noise_peer.py ACTOR

Each step of Noise is dissononce's. This file has only the frames around it, and BLAKE2b.
"""

import hashlib
import os
import select
import socket
import struct
import subprocess
import sys
import tempfile
import time
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

try:
    from dissononce.cipher.aesgcm import AESGCMCipher
    from dissononce.dh.x25519.x25519 import X25519DH
    from dissononce.hash.sha256 import SHA256Hash
    from dissononce.processing.handshakepatterns.interactive.NN import NNHandshakePattern
    from dissononce.processing.impl.cipherstate import CipherState
    from dissononce.processing.impl.handshakestate import HandshakeState
    from dissononce.processing.impl.symmetricstate import SymmetricState
    from dissononce.processing.modifiers.psk import PSKPatternModifier
except ImportError:
    print("skipped: needs python3-dissononce")
    sys.exit(1 if os.environ.get("SLUICE_TEST_FULL") else 77)

HELLO, RETRY, WELCOME, REFUSE, RESET, QUERY = range(1, 7)
CLOSING, KEYS = 1, 4
PING, PROOF, PARCEL = 0x01, 0x0b, 0x10
CAUSE_REFUSED = 4
EPOCH_PACKETS = 1 << 23
PATIENCE_S = 30

HANDSHAKE = struct.Struct("<8xBBHIQQQQII16sIHBB")
HEAD_BYTES = HANDSHAKE.size + 8
SITE_BYTES = 18
MAC_BYTES = 16
HOST = "127.0.0.1"


def crc32c(data: bytes) -> bytes:
    crc = 0xffffffff
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82f63b78 if crc & 1 else 0)
    return struct.pack("<I", crc ^ 0xffffffff)


def derive(key: bytes, purpose: str, data: bytes = b"", size: int = MAC_BYTES) -> bytes:
    return hashlib.blake2b(data, key=key, person=f"sluice {purpose}".encode(),
                           digest_size=size).digest()


def key_id(key: bytes) -> bytes:
    return derive(key, "id")[:8]


def cid(receiver: int, sender: int) -> bytes:
    return struct.pack("<Q", (receiver + (sender << 20)) % 2**64)


def site(address: tuple[str, int]) -> bytes:
    return struct.pack("<16sH", socket.inet_aton(address[0]), address[1])


def reset_frame(about: bytes) -> bytes:
    return struct.pack("<8xBB6x", RESET, 1) + about


class Handshake(NamedTuple):
    kind: int
    version: int = 1
    datagram_bytes: int = 0
    first_number: int = 0
    from_id: int = 0
    to_id: int = 0
    features: int = 0
    max_message_bytes: int = 0
    sends: int = 0
    credit_bytes: int = 0
    cookie: bytes = bytes(16)
    reason: int = 0
    slots: int = 0
    cause: int = 0
    data: bytes = b""

    def pack(self) -> bytes:
        return HANDSHAKE.pack(*self[:-1], len(self.data)) + self.data

    def outer(self) -> bytes:
        return self._replace(features=KEYS, data=b"").pack()


def unpack(frame: bytes) -> Handshake:
    *fields, data_len = HANDSHAKE.unpack_from(frame)
    return Handshake._make([*fields, frame[HANDSHAKE.size:][:data_len]])


def query_frame(about: bytes, key: bytes, signer: bytes) -> bytes:
    return Handshake(QUERY, from_id=int.from_bytes(about, "little"),
                     to_id=int.from_bytes(key_id(key), "little"), data=signer).pack()


def offer(kind: int, data: bytes) -> Handshake:
    """Its packet numbers wrap within the first epoch, while its nonces do not."""
    return Handshake(kind, datagram_bytes=1200, first_number=2**32 - 2,
                     from_id=int.from_bytes(os.urandom(8), "little"), features=KEYS | CLOSING,
                     max_message_bytes=8192, sends=1000, credit_bytes=1 << 20, slots=256,
                     data=data)


class Cipher(AESGCMCipher):  # type: ignore[misc]
    def rekey(self, key: bytes) -> bytes:
        """Section 4.2 takes the first 32 bytes. dissononce 0.34 leaves the tag on them."""
        return bytes(super().rekey(key)[:32])


def noise_begin(key: bytes, initiator: bool, head: bytes) -> Any:
    noise = HandshakeState(SymmetricState(CipherState(Cipher()), SHA256Hash()), X25519DH())
    noise.initialize(PSKPatternModifier(0).modify(NNHandshakePattern()), initiator,
                     b"Sluice keys 1" + head, psks=(derive(key, "psk", size=32),))
    assert noise.protocol_name == "Noise_NNpsk0_25519_AESGCM_SHA256"
    return noise


class Way:
    """One direction's CipherState, which is rekeyed at each epoch."""

    def __init__(self, state: Any) -> None:
        self.state = state
        self.epoch = 0

    def at(self, count: int) -> Any:
        while self.epoch < count // EPOCH_PACKETS:
            self.state.rekey()
            self.epoch += 1
        self.state.set_nonce(count)
        return self.state


class Actor:
    """The real process. tests/system/actor.c has its commands."""

    def __init__(self, key_file: Path, address: str) -> None:
        self.process = subprocess.Popen(
            [sys.argv[1], "udp", address], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            bufsize=0, env=os.environ | {"SLUICE_KEY_FILE": str(key_file)})
        self.lines: list[str] = []
        self.address = self.expect("ready ")

    def expect(self, start: str) -> str:
        """Take the first line that starts so, and return the rest of it."""
        assert self.process.stdout is not None
        while not (found := [line for line in self.lines if line.startswith(start)]):
            ready = select.select([self.process.stdout], [], [], PATIENCE_S)[0]
            line = self.process.stdout.readline().decode() if ready else ""
            assert line, f"it never said '{start}', but {self.lines}"
            self.lines.append(line.rstrip("\n"))
        self.lines.remove(found[0])
        return found[0].removeprefix(start)

    def tell(self, command: str) -> None:
        assert self.process.stdin is not None
        self.process.stdin.write(f"{command}\n".encode())
        self.expect("did ")

    def figure(self, name: str) -> str:
        self.tell("report")
        return dict(word.split("=") for word in self.expect("report ").split()).get(name, "")

    def kill(self) -> None:
        with self.process:
            self.process.kill()


class Peer:
    def __init__(self, sock: socket.socket, key: bytes) -> None:
        self.sock = sock
        self.key = key
        self.site = site(sock.getsockname())
        self.their_site = site(sock.getpeername())
        self.next_count = 0
        self.parcels_sent = 0
        self.parcels_heard = 0
        self.counts_heard: list[int] = []

    def send_frame(self, frame: bytes) -> None:
        self.sock.send(frame + crc32c(frame))

    def receive(self, wanted: Callable[[bytes], bool]) -> bytes:
        end = time.monotonic() + PATIENCE_S
        while not wanted(datagram := self.sock.recv(2048)):
            assert time.monotonic() < end, "only other datagrams came"
        return datagram

    def receive_frame(self, kind: int, least_bytes: int = 0) -> bytes:
        frame = self.receive(lambda got: got[:9] == bytes([0] * 8 + [kind])
                             and len(got) - 4 >= least_bytes)
        assert crc32c(frame[:-4]) == frame[-4:]
        return frame[:-4]

    def call(self) -> bytes:
        """The address that was dialled, and the caller's."""
        return self.their_site + self.site if self.initiator else self.site + self.their_site

    def write_message(self, head: bytes) -> tuple[bytes, Any]:
        message = bytearray()
        states = self.noise.write_message(self.site + self.call() + self.ours.pack(), message)
        return head + message, states

    def read_message(self, frame: bytes) -> Any:
        payload = bytearray()
        states = self.noise.read_message(frame[HEAD_BYTES:], payload)
        assert payload.startswith(self.their_site + self.call()), payload
        self.theirs = unpack(bytes(payload[3 * SITE_BYTES:]))
        assert frame[:HEAD_BYTES] == self.theirs.outer() + key_id(self.key)
        return states

    def hash(self) -> bytes:
        return bytes(self.noise.symmetricstate.get_handshake_hash())

    def signed(self, answer: bytes) -> bytes:
        return answer + derive(self.key, "answer", self.hello_hash + answer)

    def receive_answer(self, kind: int) -> bytes:
        frame = self.receive_frame(kind)
        assert frame == self.signed(frame[:-MAC_BYTES])
        return frame[:-MAC_BYTES]

    def say_hello(self, data: bytes) -> None:
        self.initiator = True
        self.ours = offer(HELLO, data)
        self.send_frame(self.ours.outer() + bytes(SITE_BYTES))
        retry = unpack(self.receive_frame(RETRY))
        assert (retry.to_id, retry.features, retry.data) == (self.ours.from_id, KEYS, self.site)
        self.ours = self.ours._replace(cookie=retry.cookie)
        head = self.ours.outer() + key_id(self.key)
        self.noise = noise_begin(self.key, True, head)
        self.send_frame(self.write_message(head)[0])
        self.hello_hash = self.hash()

    def hear_welcome(self) -> None:
        self.tx, self.rx = map(Way, self.read_message(self.receive_answer(WELCOME)))

    def hear_hello(self) -> None:
        self.initiator = False
        cookie = os.urandom(16)
        first = self.receive_frame(HELLO)
        self.send_frame(Handshake(RETRY, to_id=unpack(first).from_id, features=KEYS, cookie=cookie,
                                  data=self.their_site).pack())
        frame = self.receive_frame(HELLO, len(first) + 1)
        self.noise = noise_begin(self.key, False, frame[:HEAD_BYTES])
        self.read_message(frame)
        self.hello_hash = self.hash()
        assert self.theirs.cookie == cookie

    def say_welcome(self, data: bytes) -> None:
        self.ours = offer(WELCOME, data)._replace(to_id=self.theirs.from_id)
        frame, states = self.write_message(self.ours.outer() + key_id(self.key))
        self.send_frame(self.signed(frame))
        self.rx, self.tx = map(Way, states)

    def cid_out(self) -> bytes:
        return cid(self.theirs.from_id, self.ours.from_id)

    def cid_in(self) -> bytes:
        return cid(self.ours.from_id, self.theirs.from_id)

    def send_packet(self, records: bytes) -> None:
        heard = self.counts_heard
        first = self.theirs.first_number
        run = next(n for n in range(len(heard) + 1) if n == len(heard)
                   or heard[-1 - n] != heard[-1] - n)
        header = struct.pack("<IHHII", (first + (heard[-1] if heard else -1)) % 2**32, run, 0xffff,
                             (first + self.ours.sends) % 2**32,
                             (first + self.ours.credit_bytes) % 2**32)
        number = struct.pack("<I", (self.ours.first_number + self.next_count) % 2**32)
        sealed = self.tx.at(self.next_count).encrypt_with_ad(b"", header + records)
        self.sock.send(self.cid_out() + number + sealed)
        self.next_count += 1

    def receive_records(self) -> bytes:
        """Every packet must open, or dissononce raises an exception."""
        packet = self.receive(lambda got: got[:8] == self.cid_in())
        count = (int.from_bytes(packet[8:12], "little") - self.theirs.first_number) % 2**32
        plain = self.rx.at(count).decrypt_with_ad(b"", packet[12:])
        self.counts_heard.append(count)
        if plain[16:]:
            self.send_packet(b"")
        return bytes(plain[16:])

    def receive_until(self, part: bytes) -> None:
        end = time.monotonic() + PATIENCE_S
        while part not in self.receive_records():
            assert time.monotonic() < end, f"no packet had {part!r}"

    def say(self, text: bytes) -> None:
        number = (self.ours.first_number + self.parcels_sent) % 2**32
        self.send_packet(struct.pack("<BBIH", PARCEL, 1, number, len(text)) + text)
        self.parcels_sent += 1

    def hear(self, text: bytes) -> None:
        number = (self.theirs.first_number + self.parcels_heard) % 2**32
        self.receive_until(struct.pack("<BIH", 1, number, len(text)) + text)
        self.parcels_heard += 1

    def proof(self, key: bytes, by_initiator: bool) -> bytes:
        return bytes([PROOF]) + key_id(key) + derive(key, "proof",
                                                     self.hash() + bytes([by_initiator]))


class Interop(unittest.TestCase):
    def setUp(self) -> None:
        self.key_file = Path(self.enterContext(tempfile.TemporaryDirectory())) / "keys"
        self.key_file.touch(0o600)
        self.key = os.urandom(32)
        self.write_keys(self.key)
        self.start(f"{HOST}:")
        sock = self.enterContext(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
        sock.settimeout(PATIENCE_S)
        sock.bind((HOST, 0))
        sock.connect((HOST, int(self.actor.address.split(":")[1])))
        self.dial = f"{HOST}:{sock.getsockname()[1]} {PATIENCE_S * 1000}"
        self.peer = Peer(sock, self.key)

    def start(self, address: str) -> None:
        self.actor = Actor(self.key_file, address)
        self.addCleanup(self.actor.kill)

    def write_keys(self, *keys: bytes) -> None:
        self.key_file.write_text("".join(f"python {key.hex()}\n" for key in keys))

    def meet(self, initiator: bool) -> None:
        if initiator:
            self.peer.say_hello(b"from Python")
            self.assertEqual(self.actor.expect("incoming "), "python from Python")
            self.peer.hear_welcome()
        else:
            self.actor.tell(f"connect {self.dial}")
            self.peer.hear_hello()
            self.assertEqual(self.peer.theirs.data.decode(), self.dial)
            self.peer.say_welcome(b"from Python")
            self.assertEqual(self.actor.expect("connected "), "python from Python")

    def converse(self) -> None:
        """The lengths lie on either side of the cipher's blocks."""
        for length in 1, 7, 8, 9, 200:
            text = os.urandom(length).hex()[:length]
            self.peer.say(text.encode())
            self.assertEqual(self.actor.expect("heard "), text)
            self.actor.tell(f"say {text}")
            self.peer.hear(text.encode())

    def rekey_each_way(self, epoch: int) -> None:
        self.peer.next_count = epoch * EPOCH_PACKETS - 1
        self.actor.tell("rekey")
        self.converse()
        self.assertEqual((self.peer.tx.epoch, self.peer.rx.epoch), (epoch, epoch))
        self.assertIn(epoch * EPOCH_PACKETS - 1, self.peer.counts_heard)
        self.assertEqual(self.actor.figure("rx_epoch"), str(epoch))

    def rotate(self) -> None:
        """Our proof is checked when the old key goes, and a bad one would end the connection."""
        peer, new = self.peer, os.urandom(32)
        self.write_keys(new, self.key)
        self.actor.tell("reload")
        peer.receive_until(peer.proof(new, not peer.initiator))
        peer.send_packet(peer.proof(new, peer.initiator))
        self.converse()
        self.write_keys(new)
        self.actor.tell("reload")
        self.key = new
        self.assertEqual(self.actor.figure("key"), key_id(new)[::-1].hex())

    def live(self, initiator: bool) -> None:
        self.meet(initiator)
        self.converse()
        self.rekey_each_way(1)
        self.rekey_each_way(2)
        self.rotate()
        self.converse()
        self.assertEqual(self.actor.figure("forged"), "0")

    def test_as_initiator_and_then_it_restarts(self) -> None:
        peer = self.peer
        self.live(initiator=True)
        self.actor.kill()
        self.start(self.actor.address)
        peer.sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
        reset = reset_frame(peer.cid_out())
        peer.send_packet(bytes([PING]))
        self.assertEqual(peer.receive_frame(RESET), reset)
        peer.send_frame(query_frame(peer.cid_out(), self.key, peer.their_site))
        self.assertEqual(peer.receive_frame(RESET),
                         reset + derive(self.key, "reset", peer.their_site + peer.cid_out()))

    def test_as_responder_and_then_we_restart(self) -> None:
        peer = self.peer
        self.live(initiator=False)
        reset = reset_frame(peer.cid_in())
        peer.send_frame(reset)
        self.assertEqual(peer.receive_frame(QUERY), query_frame(peer.cid_in(), self.key, peer.site))
        peer.send_frame(reset + bytes(MAC_BYTES))
        self.converse()
        self.assertEqual(self.actor.figure("forged"), "1")
        peer.send_frame(reset + derive(self.key, "reset", peer.site + peer.cid_in()))
        self.assertEqual(self.actor.expect("ended "), "ECONNRESET 0 ")

    def test_its_refusal_is_signed(self) -> None:
        self.actor.tell("refuse 42")
        self.peer.say_hello(b"")
        refuse = unpack(self.peer.receive_answer(REFUSE))
        self.assertEqual((refuse.to_id, refuse.cause, refuse.reason),
                         (self.peer.ours.from_id, CAUSE_REFUSED, 42))

    def test_our_refusal_counts_only_when_signed(self) -> None:
        self.actor.tell(f"connect {self.dial}")
        self.peer.hear_hello()
        refuse = Handshake(REFUSE, to_id=self.peer.theirs.from_id, cause=CAUSE_REFUSED, reason=42)
        mac = self.peer.signed(refuse.pack())[-MAC_BYTES:]
        self.peer.send_frame(refuse._replace(reason=1).pack())
        self.peer.send_frame(refuse._replace(reason=2).pack() + mac)
        self.peer.send_frame(refuse.pack() + mac)
        self.assertEqual(self.actor.expect("ended "), "ECONNREFUSED 42 ")


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
