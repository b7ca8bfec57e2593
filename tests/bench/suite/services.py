# SPDX-License-Identifier: BSD-3-Clause
"""The groups for calls, lanes and feeds."""
from functools import partial

from .bed import Bed, run
from .contenders import XDP, sluice
from .local import MEMIF
from .results import Reading, Target, Trial
from .rounds import Rounds, alternate
from .sheet import Sheet

LOCAL = {"memif": MEMIF, "shm": "shm"}

CALL_ALLOWANCE_US = 0.15

LANES_BULK = ("--bulk", "64M")
# Linux's usual 1000 frames, which last 12 ms. Tokens for 0.5 ms make up for a late timer.
GIGABIT = ("rate", "1gbit", "limit", 1000 * 1514, "burst", 62500)


def reading(name: str, value: float, unit: str, target: Target | None = None) -> Reading:
    return Reading(name=name, value=value, unit=unit, target=target)


def calls(bed: Bed, sheet: Sheet) -> None:
    def both(device: str, test: str) -> Rounds:
        plain = partial(sluice, bed, device, test, seconds=0.1)
        return alternate(bed, 11, {"calls": partial(plain, "--op", "call"), "messages": plain})

    for name, device in LOCAL.items():
        rounds = both(device, "latency")
        sheet.versus(f"Round trip, on {name}", rounds, "rtt_p50_us", "calls", "messages")
        sheet.added("What a call adds to it", rounds, "calls", "messages", CALL_ALLOWANCE_US)
        sheet.versus(f"64 in flight, on {name}", both(device, "rpc"), "msgs_per_s", "calls",
                     "messages", ("at least", 0.85))


def lanes(bed: Bed, sheet: Sheet) -> None:
    for link in "to-a", "to-b":
        run("tc", "-n", "router", "qdisc", "add", "dev", link, "root", "tbf", *GIGABIT)
    for name, device in {"udp": "udp", "xdp:": XDP}.items():
        figures = sluice(bed, device, "lanes", seconds=5 * bed.scale, both_sides=LANES_BULK)
        sheet.trials.append(Trial(name="32 B beside 64 MiB", device=name, remarks=[], readings=[
            reading("median", figures["rtt_p50_us"], "µs", ("at most", 200)),
            reading("p99", figures["rtt_p99_us"], "µs", ("at most", 2000)),
            reading("longest", figures["rtt_max_us"], "µs"),
            reading("bulk", figures["bulk_gbit_per_s"], "Gb/s"),
            reading("p99 in one lane", figures["baseline"]["rtt_p99_us"], "µs")]))


def feed(bed: Bed, sheet: Sheet) -> None:
    paces = {"Waiting for all": (), "10,000 items a second, waiting for none": ("--rate", 10000)}
    for title, pace in paces.items():
        for name, device in {"memif": MEMIF, "udp": "udp"}.items():
            figures = sluice(bed, device, "feed", "--peers", 100, *pace, seconds=2 * bed.scale)
            sheet.trials.append(Trial(name=title, device=name, remarks=[], readings=[
                reading("items", figures["items_per_s"], "/s"),
                reading("deliveries", figures["msgs_per_s"], "/s"),
                reading("missed", figures["missed"], "", ("at most", 0))]))
