# SPDX-License-Identifier: BSD-3-Clause
"""The groups that run between two hosts."""
from functools import partial
from typing import Any

from . import mpi
from .bed import Bed, run
from .contenders import LARGE, SMALL, XDP, Figures, fabric, sluice, tcp, ucx
from .results import Target
from .rounds import Contenders, Rounds, alternate, sweep
from .sheet import Sheet, size_text

DEVICES = {"Sluice on xdp:": XDP, "Sluice on udp": "udp"}
CONGESTION = {"TCP; CUBIC": "cubic", "TCP; BBR": "bbr"}
TCP_USERS = ["TCP", "UCX over TCP"]

# About what Sluice packs into one burst of frames.
BATCH_BYTES = 40 << 10


def ours(bed: Bed, test: str, *options: object, **setting: Any) -> Contenders:
    return {name: partial(sluice, bed, device, test, *options, **setting)
            for name, device in DEVICES.items()}


def versus(sheet: Sheet, title: str, rounds: Rounds, key: str, rival: str,
           target: Target | None = None, udp_target: Target | None = None) -> None:
    """A row for each of our devices."""
    for name, device in DEVICES.items():
        sheet.versus(f"{title}, {name.split(maxsplit=1)[1]}", rounds, key, name,
                     rival, udp_target if udp_target and device == "udp" else target)


def xdp(bed: Bed, sheet: Sheet) -> None:
    def floor(test: str, *options: str) -> Figures:
        return sluice(bed, XDP, test, "--floor", *options, seconds=max(0.4, 3 * bed.scale))

    raw = "raw frames"
    latency = floor("latency")
    sheet.sliced("Round trip", raw, "µs", latency["floor"], ("at most", 1.1))
    sheet.sliced("Messages, one a frame", raw, "/s", floor("rate", "--no-pack")["floor"])
    sheet.sliced("Bandwidth, 1 MiB", raw, "Gb/s", floor("bandwidth")["floor"], ("at least", 0.9))
    sheet.plot_percentiles("xdp: on veth", "Sluice", latency)
    sheet.plot_percentiles("xdp: on veth", raw, latency["floor"])


def veth(bed: Bed, sheet: Sheet) -> None:
    def streams(write_bytes: int, size: int = SMALL) -> Contenders:
        return {name: partial(tcp, bed, "stream", congestion, write_bytes, size)
                for name, congestion in CONGESTION.items()}

    rounds = alternate(bed, 9, {**ours(bed, "latency"),
                                "TCP": partial(tcp, bed, "latency", "cubic"),
                                "UCX over TCP": partial(ucx, bed, "tag_lat")})
    for rival in TCP_USERS:
        versus(sheet, "Round trip", rounds, "rtt_p50_us", rival)
    for name in *DEVICES, "TCP":
        sheet.plot_percentiles("veth", name, rounds.typical(name, "rtt_p50_us"))

    rounds = alternate(bed, 9, {**ours(bed, "rate", "--no-pack"), **streams(SMALL),
                                "UCX over TCP": partial(ucx, bed, "tag_bw")})
    for rival in TCP_USERS:
        versus(sheet, "Messages, one a frame or write", rounds, "msgs_per_s", rival)

    by_size = sweep(bed, 9, [SMALL, 1 << 10, 32 << 10, LARGE], lambda size: {
        **ours(bed, "bandwidth", "--size", size), **streams(max(size, BATCH_BYTES), size),
        **({"UCX over TCP": partial(ucx, bed, "tag_bw", size)} if size == LARGE else {})})
    sheet.plot_sweep("veth", [*DEVICES, "TCP"], by_size)
    versus(sheet, "Messages, packed or batched", by_size[SMALL], "msgs_per_s", "TCP")
    for rival in TCP_USERS:
        versus(sheet, "Bandwidth, 1 MiB", by_size[LARGE], "gbit_per_s", rival,
               udp_target=("at least", 0.7) if rival == "TCP" else None)


def joined(bed: Bed, sheet: Sheet) -> None:
    rounds = alternate(bed, 21, {device: partial(sluice, bed, device, "latency", seconds=0.1)
                                 for device in ("shm+udp", "udp")})
    sheet.versus("Round trip", rounds, "rtt_p50_us", "shm+udp", "udp", ("at most", 1.1))


def mixed(bed: Bed, sheet: Sheet) -> None:
    # A call waits behind a write, so shorter ones trade TCP's bandwidth for its latency.
    rivals: Contenders = {
        f"TCP, {size_text(size)} writes": partial(tcp, bed, "mixed", "cubic", size, seconds=0.4)
        for size in (LARGE, 64 << 10)}

    def alone() -> Figures:
        return {"bulk_gbit_per_s": sluice(bed, "udp", "bandwidth")["gbit_per_s"]}

    rounds = alternate(bed, 9, {**rivals, **ours(bed, "mixed", seconds=0.8),
                                "itself, alone": alone})
    sheet.versus("The bulk transfer, on udp", rounds, "bulk_gbit_per_s", "Sluice on udp",
                 "itself, alone", ("at least", 0.65))
    for rival in rivals:
        versus(sheet, "Round trip, 99th percentile", rounds, "rtt_p99_us", rival,
               ("at most", 0.1))
        versus(sheet, "The bulk transfer", rounds, "bulk_gbit_per_s", rival)


def libfabric(bed: Bed, sheet: Sheet) -> None:
    rivals = ["tcp;ofi_rxm", "udp;ofi_rxd"]
    for title, size, key in (("Mean round trip", SMALL, "rtt_mean_us"),
                             ("Bandwidth, 1 MiB to and fro", LARGE, "gbit_per_s")):
        rounds = alternate(bed, 9, {
            **{name: partial(fabric, bed, "sluice", size, f"SLUICE_DEV={device}")
               for name, device in DEVICES.items()},
            **{name: partial(fabric, bed, name, size) for name in rivals}})
        for rival in rivals:
            versus(sheet, title, rounds, key, rival)


def mpi_xdp(bed: Bed, sheet: Sheet) -> None:
    rival = "Open MPI over TCP"
    rounds = alternate(bed, 9, {
        name: partial(mpi.netpipe, bed, launch, [8], 3000)
        for name, launch in (("Sluice", mpi.on_sluice(bed, XDP)), (rival, mpi.TCP))})
    sheet.versus("One way, 8 B", rounds.part("8"), "one_way_us", "Sluice", rival,
                 ("at most", 0.7))


def loss(bed: Bed, sheet: Sheet) -> None:
    def route(*metrics: str) -> None:
        for host in "a", "b":
            default = run("ip", "-n", host, "route", "show", "default").split()[:3]
            run("ip", "-n", host, "route", "change", *default, *metrics)

    calls = partial(tcp, bed, "latency", "bbr", seconds=0.6)

    def hasty_calls() -> Figures:
        route("rto_min", "1ms")
        figures = calls()
        route()
        return figures

    rivals: Contenders = {"TCP": calls, "TCP, rto_min 1 ms": hasty_calls}
    for percent in 0, 0.2, 1, 3:
        run("heal")
        if percent:
            run("rule", "forward", f"numgen random mod 1000 < {percent * 10:.0f} counter drop")
        rounds = alternate(bed, 9, {**ours(bed, "latency", seconds=0.4), **rivals})
        for name in rounds.runs:
            sheet.plot("loss", "routed veth", name, [(percent, rounds.median(name, "rtt_p99_us"))])
        if percent:
            run("expect_faults")
        if percent == 0:
            versus(sheet, "Round trip, no loss", rounds, "rtt_p50_us", "TCP", ("at most", 1))
        if percent == 1:
            title = "Round trip, 99th percentile, 1% loss"
            versus(sheet, title, rounds, "rtt_p99_us", "TCP", ("at most", 0.005))
            versus(sheet, title, rounds, "rtt_p99_us", "TCP, rto_min 1 ms")
            rounds = alternate(bed, 9, {
                **ours(bed, "bandwidth", seconds=0.6),
                "TCP": partial(tcp, bed, "stream", "bbr", seconds=0.6)})
            versus(sheet, "Goodput, 1% loss", rounds, "gbit_per_s", "TCP", ("at least", 1))
