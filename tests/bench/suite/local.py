# SPDX-License-Identifier: BSD-3-Clause
"""The groups that run on one host."""
import re
from functools import cache, partial
from pathlib import Path

from . import mpi
from .bed import Bed, Command, run
from .contenders import LARGE, SMALL, Figures, sluice, ucx
from .results import Spread
from .rounds import Contenders, alternate, sweep
from .sheet import Sheet, size_text

MEMIF = "memif:/run/link"
SIZES = [SMALL, 256, 2 << 10, 16 << 10, 128 << 10, LARGE]


def memif(bed: Bed, sheet: Sheet) -> None:
    def perf(test: str, *options: object, seconds: float = 3) -> Figures:
        return sluice(bed, MEMIF, test, *options, seconds=max(0.4, seconds * bed.scale))

    raw = "raw frames"
    latency = perf("latency", "--floor")
    sheet.sliced("Round trip", raw, "µs", latency["floor"], ("at most", 1.2))
    sheet.sliced("Round trip, 99th percentile", raw, "µs", latency["floor"]["p99"],
                 ("at most", 1.6))
    sheet.plot_percentiles("memif", "Sluice", latency)
    sheet.plot_percentiles("memif", raw, latency["floor"])
    sheet.sliced("Messages, one a frame", raw, "/s", perf("rate", "--floor", "--no-pack")["floor"],
                 ("at least", 0.7))
    sheet.sliced("Messages of 32 B to 1 KiB, one a frame", "raw frames of the same mix", "/s",
                 perf("rate", "--floor", "--no-pack", "--size", "32-1k")["floor"],
                 ("at least", 0.7))
    sheet.sliced("Messages, packed", raw, "/s", perf("rate", "--floor")["floor"], ("at least", 3))
    sheet.sliced("Calls, 64 in flight, packed", "raw frames, one way", "/s",
                 perf("rpc", "--floor")["floor_one_way"], ("at least", 0.6))
    sheet.sliced("Calls from 1,000 peers", "raw frames, one way", "/s",
                 perf("rpc", "--floor", "--peers", 1000)["floor_one_way"], ("at least", 0.35))
    sheet.sliced("Bandwidth, 1 MiB", raw, "Gb/s", perf("bandwidth", "--floor")["floor"],
                 ("at least", 0.8))
    sheet.sliced("Asking for credit before each, packed", "not asking", "/s",
                 perf("credits")["baseline"], ("at least", 0.95))
    sheet.sliced("Asking for credit before each, one a frame", "not asking", "/s",
                 perf("credits", "--no-pack")["baseline"], ("at least", 0.95))

    for peers in 1, 4, 16, 64, 256, 1000:
        beside = perf("peers", "--peers", peers, seconds=3 if peers == 1000 else 1)["baseline"]
        sheet.plot("peers", "memif", "Sluice", [(peers, 1 / beside["ratio"])])
    sheet.sliced("Messages to 1,000 peers, one a frame", "one peer", "/s", beside,
                 ("at least", 0.55))

    by_size = sweep(bed, 5, SIZES, lambda size: {
        "both": partial(sluice, bed, MEMIF, "bandwidth", "--floor", "--size", size)})
    for size, rounds in by_size.items():
        floor = rounds.part("floor").typical("both", "sluice_median")
        sheet.plot_size("memif", "Sluice", size, floor["sluice_median"])
        sheet.plot_size("memif", "raw frames, filled", size, floor["raw_median"])


def joined(bed: Bed, sheet: Sheet) -> None:
    rounds = alternate(bed, 21, {device: partial(sluice, bed, device, "latency", seconds=0.1)
                                 for device in ("shm+udp", "shm")})
    sheet.versus("Round trip", rounds, "rtt_p50_us", "shm+udp", "shm", ("at most", 1.25))


def shm(bed: Bed, sheet: Sheet) -> None:
    perf = partial(sluice, bed, "shm")
    tagged = ("--op", "tagged")

    rounds = alternate(bed, 21, {"Sluice": partial(perf, "latency"),
                                 "UCX": partial(ucx, bed, "tag_lat"),
                                 "tagged": partial(perf, "latency", *tagged)})
    sheet.versus("Round trip", rounds, "rtt_p50_us", "Sluice", "UCX", ("at most", 1.15))
    sheet.versus("Round trip, tagged", rounds, "rtt_p50_us", "tagged", "UCX", ("at most", 1))
    sheet.over_trip("Round trip", rounds, "Sluice", ("at most", 1.35))

    rounds = alternate(bed, 9, {"unpacked": partial(perf, "rate", "--no-pack"),
                                "Sluice": partial(perf, "rate"),
                                "UCX": partial(ucx, bed, "tag_bw"),
                                "tagged": partial(perf, "rate", *tagged)})
    sheet.versus("Messages, packed", rounds, "msgs_per_s", "Sluice", "UCX", ("at least", 5))
    sheet.versus("Messages, packed, tagged", rounds, "msgs_per_s", "tagged", "UCX", ("at least", 3))
    sheet.versus("Messages, one a frame", rounds, "msgs_per_s", "unpacked", "UCX")

    by_size = sweep(bed, 5, SIZES, lambda size: {
        "Sluice": partial(perf, "bandwidth", "--size", size),
        "UCX": partial(ucx, bed, "tag_bw", size)})
    sheet.plot_sweep("shm", ["Sluice", "UCX"], by_size)

    def stream(launch: Command) -> Figures:
        return dict(mpi.netpipe(bed, launch, [LARGE], 500, "-s")[str(LARGE)])

    launches = {"Sluice": mpi.on_sluice(bed, "shm"), **mpi.SHARED}
    rounds = alternate(bed, 9, {"checked": partial(perf, "bandwidth"),
                                "UCX": partial(ucx, bed, "tag_bw", LARGE),
                                **{name: partial(stream, how) for name, how in launches.items()}})
    for rival in "UCX", "Open MPI":
        sheet.versus("Bandwidth, 1 MiB, with neither reading the bytes", rounds, "gbit_per_s",
                     "Sluice", rival, ("at least", 1))
        sheet.versus("Bandwidth, 1 MiB, with only Sluice checking each byte", rounds, "gbit_per_s",
                     "checked", rival)


def mpi_shm(bed: Bed, sheet: Sheet) -> None:
    def netpipe(sizes: list[int], repeats: int) -> Contenders:
        launches = {"Sluice": mpi.on_sluice(bed, "default"), **mpi.SHARED}
        return {name: partial(mpi.netpipe, bed, launch, sizes, repeats)
                for name, launch in launches.items()}

    rounds = alternate(bed, 11, netpipe([8], 20000))
    sheet.versus("One way, 8 B", rounds.part("8"), "one_way_us", "Sluice", "Open MPI",
                 ("at most", 1.5))

    # The two smallest sizes only warm each contender up.
    sizes = [1 << power for power in range(10, 21)]
    rounds = alternate(bed, 11, netpipe(sizes, 100))
    for size in sizes[2:]:
        part = rounds.part(str(size))
        sheet.versus(f"Bandwidth, {size_text(size)}", part, "gbit_per_s", "Sluice",
                     "Open MPI", ("at least", 0.8))
        for name in "Sluice", "Open MPI":
            sheet.plot("bandwidth", "NetPIPE on shm", name,
                       [(size, part.median(name, "gbit_per_s"))])


def mpi_crowded(bed: Bed, sheet: Sheet) -> None:
    rival = "libfabric's tcp"
    for size in 64, 16 << 10, 256 << 10:
        rounds = alternate(bed, 7, {
            "Sluice": partial(mpi.halo, bed, mpi.on_sluice(bed, "default"), size, False),
            rival: partial(mpi.halo, bed, mpi.FABRIC_TCP, size, True)})
        sheet.versus(f"Exchange, {size_text(size)}", rounds, "each_us", "Sluice", rival,
                     ("at most", 1))


def switch(bed: Bed, sheet: Sheet) -> None:
    def timed(*setting: object) -> Figures:
        return {"each_us": float(run(bed.program("switch"), *setting, 20000).split()[1]) / 1e3}

    @cache
    def counted(*setting: object) -> float:
        said = run("valgrind", "--tool=callgrind", "--callgrind-out-file=profile",
                   "--toggle-collect=middle_turn*", bed.program("switch"), *setting, 500)
        total = re.findall(r"^totals: (\d+)", Path("profile").read_text(), re.MULTILINE)[0]
        return int(total) / int(said.split()[0])

    raw = "raw forwarding"
    for mode, size, burst, idle in [("switch", 64, 32, 0), ("switch", 64, 32, 255),
                                    ("local", 64, 32, 0), ("switch", 1472, 32, 0),
                                    ("switch", 64, 1, 0), ("switch", 64, 1, 255)]:
        title = (f"Client to {'client' if mode == 'local' else 'device'}, {size} B, "
                 f"bursts of {burst}, {idle} idle clients")
        ours, theirs = (mode, size, burst, idle), ("raw", size, burst, 0)
        ratio = counted(*ours) / counted(*theirs)
        sheet.row(title, raw, "instructions", [
            Spread(cpus="", trip_ns=None, pairs=1, sluice=counted(*ours), rival=counted(*theirs),
                   ratio=ratio, ratio_p25=ratio, ratio_p75=ratio)])
        rounds = alternate(bed, 7, {"Sluice": partial(timed, *ours), raw: partial(timed, *theirs)})
        sheet.versus(title, rounds, "each_us", "Sluice", raw)
