# SPDX-License-Identifier: BSD-3-Clause
"""Every row: the scenes that it needs, and the figures and targets that it takes from them."""
from collections.abc import Callable, Iterator
from itertools import product
from statistics import fmean
from typing import NamedTuple

from ..results import Reading, Target
from .scene import TCP, Event, Flow, FlowLogs, Scene, goodput


class Row(NamedTuple):
    name: str
    scenes: list[Scene]
    read: Callable[..., list[Reading]]  # takes the logs of each flow of each scene, ours first

    @property
    def device(self) -> str:
        return self.scenes[0].flows[0].transport


class Link(NamedTuple):
    name: str
    mbit_per_s: int
    delay_ms: float
    join_s: float  # when the second flow starts
    settled_s: float  # when the measuring starts
    measured_s: float

    @property
    def product_bytes(self) -> float:
        return self.mbit_per_s * 1e3 / 8 * 2 * self.delay_ms


SLOW = Link("20M", 20, 10, join_s=2, settled_s=5, measured_s=10)
FAST = Link("1G", 1000, 1, join_s=0.5, settled_s=1.5, measured_s=2.5)
DEEP_QUEUE_BYTES = 250_000
# A limit in bytes has a second's worth in its bucket on top of the burst. One in frames has not.
POLICERS = {"deep": "1250000 bytes/second burst 64000 bytes",
            "shallow": "833/second burst 43 packets"}
POLICED_MBIT_PER_S = 10


def reading(name: str, value: float, unit: str, target: Target | None = None) -> Reading:
    return Reading(name=name, value=value, unit=unit, target=target)


def ratio(ours: float, theirs: float) -> float:
    return ours / theirs if theirs else 0


def resent(flow: FlowLogs, target: Target | None = None) -> Reading:
    return reading("resent", flow["senders"][0]["resent"], "%", target)


def with_cubic(scene: Scene) -> list[Scene]:
    """The scene, and the same with TCP in our place."""
    return [scene, scene._replace(flows=(scene.flows[0]._replace(transport="cubic"),))]


def beside(device: str, scale: float, link: Link, tcp: str, how: str,
           products: float | None) -> Row:
    """TCP `joins` us, or is `first`, or joins in `reverse`. No `products` means no added delay."""
    def read(ours: FlowLogs, theirs: FlowLogs) -> list[Reading]:
        shares = [reading(name, goodput(flow, link.settled_s) / link.mbit_per_s, "%",
                          ("at least", 0.25)) for name, flow in (("ours", ours), ("TCP", theirs))]
        return [*shares, reading("gap", ours["receiver"]["gap_ms"], "ms", ("at most", 1000)),
                resent(ours)]

    flows = ((Flow(device, link.join_s), Flow(tcp)) if how == "first" else
             (Flow(device), Flow(tcp, link.join_s, reverse=how == "reverse")))
    scene = Scene(flows, link.settled_s + link.measured_s * scale, mbit_per_s=link.mbit_per_s,
                  queue_bytes=DEEP_QUEUE_BYTES)
    if products:
        scene = scene._replace(queue_bytes=round(products * link.product_bytes),
                               delay_ms=link.delay_ms)
    return Row(f"beside-{link.name}-{tcp}-{how}-q{products or '250K'}", [scene], read)


def jitter(device: str, scale: float, part: float, reordering: bool) -> Row:
    def read(ours: FlowLogs, theirs: FlowLogs) -> list[Reading]:
        our_rate, their_rate = goodput(ours, 3), goodput(theirs, 3)
        return [reading("over TCP", ratio(our_rate, their_rate), "", ("at least", 0.8)),
                reading("ours", our_rate, "Mb/s"), reading("TCP", their_rate, "Mb/s"), resent(ours)]

    scene = Scene((Flow(device),), 3 + 5 * scale, mbit_per_s=10, queue_bytes=100_000, delay_ms=10,
                  jitter_ms=10 * part, reordering=reordering)
    return Row(f"jitter-{part}-{'reordering' if reordering else 'ordered'}", with_cubic(scene),
               read)


def upset(device: str, name: str, events: list[Event]) -> Row:
    """The third second after the last event counts."""
    over_s = round(events[-1].at_s, 1)

    def read(ours: FlowLogs, theirs: FlowLogs) -> list[Reading]:
        def share(flow: FlowLogs, until_s: float) -> float:
            return goodput(flow, until_s - 1, until_s) / SLOW.mbit_per_s

        return [reading("after", share(ours, over_s + 3), "%", ("at least", 0.8)),
                reading("before", share(ours, events[0].at_s), "%"),
                reading("TCP after", share(theirs, over_s + 3), "%")]

    scene = Scene((Flow(device),), over_s + 3, mbit_per_s=SLOW.mbit_per_s,
                  queue_bytes=DEEP_QUEUE_BYTES, delay_ms=SLOW.delay_ms, events=tuple(events))
    return Row(name, with_cubic(scene), read)


def stall(device: str, end: str, count: int, length_ms: int) -> Row:
    events = []
    for at_s in (3 + 0.025 * i for i in range(count)):
        events += [Event(at_s, "stop", end), Event(at_s + length_ms / 1e3, "continue", end)]
    return upset(device, f"stall-{end}-{count}x{length_ms}ms", events)


def policer(device: str, scale: float, bucket: str, tcp: str | None) -> Row:
    def read(ours: FlowLogs, theirs: FlowLogs | None = None) -> list[Reading]:
        def share(name: str, flow: FlowLogs, target: Target | None = None) -> Reading:
            return reading(name, goodput(flow, 4) / POLICED_MBIT_PER_S, "%", target)

        return [resent(ours, ("at most", 0.1)), share("ours", ours),
                *([share("TCP", theirs, ("at least", 0.1))] if theirs else [])]

    flows = (Flow(device), Flow(tcp, 2)) if tcp else (Flow(device),)
    return Row(f"policer-{bucket}-{tcp or 'alone'}",
               [Scene(flows, 4 + 8 * scale, policer=POLICERS[bucket], delay_ms=1)], read)


def busy(device: str, scale: float) -> Row:
    def read(ours: FlowLogs, theirs: FlowLogs) -> list[Reading]:
        our_rates, their_rates = ([fmean(log["mbit_per_s"]) for log in flow["senders"]]
                                  for flow in (ours, theirs))
        slowest = min(our_rates)
        return [reading("slowest over TCP's", ratio(slowest, min(their_rates)), "",
                        ("at least", 0.25)),
                reading("over fastest", ratio(slowest, max(our_rates)), "", ("at least", 0.5)),
                reading("slowest", slowest, "Mb/s"),
                reading("worst call", max(log["gap_ms"] for log in ours["senders"]), "ms")]

    calls = Flow(device, call_bytes=1 << 20, clients=3)
    return Row("busy-cpus", with_cubic(Scene((calls,), 1 + 3 * scale, "host", hogs=4)), read)


def absent(device: str) -> Row:
    def read(ours: FlowLogs) -> list[Reading]:
        return [reading("worst echo", ours["senders"][0]["gap_ms"], "ms", ("at most", 100))]

    echoes = Flow(device, call_bytes=64, absent_hosts=500)
    return Row("absent-hosts", [Scene((echoes,), 6, "direct")], read)


def rows(device: str, scale: float) -> Iterator[Row]:
    for link, tcp, how, products in product((SLOW, FAST), TCP, ("joins", "first", "reverse"),
                                            (0.25, 1, 8, None)):
        yield beside(device, scale, link, tcp, how, products)
    for reordering, part in product((False, True), (0.1, 0.5, 2)):
        yield jitter(device, scale, part, reordering)
    for end in "sender", "receiver":
        yield stall(device, end, 20, 8)
        yield stall(device, end, 1, 500)
    yield upset(device, "route-longer", [Event(3, "lengthen")])
    for bucket, rival in product(POLICERS, (None, *TCP)):
        yield policer(device, scale, bucket, rival)
    if device != "xdp":  # which has no loopback
        yield busy(device, scale)
    if device not in TCP:
        yield absent(device)
