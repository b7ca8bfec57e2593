# SPDX-License-Identifier: BSD-3-Clause
"""Calls and fan-out against ZeroMQ: ipc against shm, and tcp against udp, on one host."""
import json
from functools import partial

from .bed import Bed, Command
from .contenders import SECONDS, Figures, sluice
from .rounds import alternate
from .sheet import Sheet

ENDPOINTS = {"ipc": "ipc://zeromq", "tcp": "tcp://127.0.0.1:7001"}


def zeromq(bed: Bed, transport: str, test: str) -> Figures:
    setting: Command = [test, ENDPOINTS[transport], SECONDS]
    program = bed.program("zeromq")
    return dict(json.loads(bed.pair([program, "listen", *setting], [program, "connect", *setting],
                                    ready="listening")))


def measure(bed: Bed, sheet: Sheet) -> None:
    def row(title: str, key: str, device: str, transport: str, test: str, *options: object) -> None:
        rival = f"ZeroMQ on {transport}"
        rounds = alternate(bed, 9, {"Sluice": partial(sluice, bed, device, test, *options),
                                    rival: partial(zeromq, bed, transport, test)})
        sheet.versus(f"{title}, on {device}", rounds, key, "Sluice", rival)

    for device, transport in ("shm", "ipc"), ("udp", "tcp"):
        row("A call's round trip", "rtt_p50_us", device, transport, "latency", "--op", "call")
        row("Calls, 64 in flight", "msgs_per_s", device, transport, "rpc", "--op", "call")
    # On shm a process has too few ports for 100 subscribers.
    for transport in ENDPOINTS:
        row("Deliveries to 100 subscribers", "msgs_per_s", "udp", transport, "feed", "--peers", 100)
