# SPDX-License-Identifier: BSD-3-Clause
"""One run: its path, its flows and what befalls them; and the logs that it leaves."""
from statistics import fmean
from typing import Literal, NamedTuple, TypedDict

TCP = {"cubic": "CUBIC", "bbr": "BBR"}
STEPS_PER_S = 10  # of a log


class Flow(NamedTuple):
    transport: str  # "udp", "xdp", "daemon", or one of TCP
    start_s: float = 0
    reverse: bool = False  # from b to a
    call_bytes: int = 0  # zero for a stream
    clients: int = 1
    absent_hosts: int = 0


class Event(NamedTuple):
    """A signal to one end of the first flow, or a route that is half as long again."""

    at_s: float
    what: Literal["stop", "continue", "lengthen"]
    end: str = ""  # "sender" or "receiver"


class Scene(NamedTuple):
    flows: tuple[Flow, ...]
    seconds: float
    place: str = "routed"  # for enter.sh; any delay adds the cable
    mbit_per_s: int = 0  # of a bottleneck, each way that a flow goes
    queue_bytes: int = 0
    policer: str = ""  # nftables' limit, from a to b
    delay_ms: float = 0  # each way, as is the jitter
    jitter_ms: float = 0
    reordering: bool = False
    events: tuple[Event, ...] = ()
    hogs: int = 0

    @property
    def heavy(self) -> bool:
        """Whether it needs the CPUs to itself."""
        return self.hogs > 0 or self.mbit_per_s > 100


class Log(TypedDict):
    """What tests/bench/load prints. Each list has a figure for each step since the flow's start."""

    mbit_per_s: list[float]
    window_bytes: list[int]
    rtt_us: list[int]
    gap_ms: float
    resent: float
    error: str


class FlowLogs(TypedDict):
    start_s: float
    receiver: Log
    senders: list[Log]


class Outcome(TypedDict):
    flows: list[FlowLogs]
    remarks: list[str]


def goodput(flow: FlowLogs, from_s: float, to_s: float | None = None) -> float:
    """In Mb/s, between two times of the scene."""
    def step(time_s: float) -> int:
        return round((time_s - flow["start_s"]) * STEPS_PER_S)

    return fmean(flow["receiver"]["mbit_per_s"][step(from_s):step(to_s) if to_s else None])
