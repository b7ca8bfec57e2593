# SPDX-License-Identifier: BSD-3-Clause
"""Every group of rows. Each runs in a bed of its own, so any one can be run alone."""
import json
import os
import platform
import sys
from collections.abc import Callable
from datetime import date
from pathlib import Path
from subprocess import TimeoutExpired
from typing import NamedTuple

from . import local, networked, sealed, services, zeromq
from .bed import Bed, Failure, run
from .results import Group
from .shared import group as shared
from .sheet import Sheet


class Plan(NamedTuple):
    place: str  # for enter.sh
    title: str
    measure: Callable[[Bed, Sheet], None]


PLANS = {
    "memif": Plan("host", "Against the raw link, on memif", local.memif),
    "xdp": Plan("direct", "Against raw AF_XDP, on veth", networked.xdp),
    "shm": Plan("host", "On shared memory", local.shm),
    "veth": Plan("direct", "Against TCP and UCX, on veth", networked.veth),
    "joined-near": Plan("host", "shm+udp, to a peer on this host", local.joined),
    "joined-far": Plan("direct", "shm+udp, to a peer on veth", networked.joined),
    "sealed": Plan("host", "Sealed against clear, on memif", sealed.memif),
    "tls": Plan("direct", "Sealed against TCP with TLS 1.3, on veth", sealed.tls),
    "mixed": Plan("direct", "Small messages beside a bulk transfer, on veth", networked.mixed),
    "calls": Plan("host", "sluice_call against plain messages", services.calls),
    "lanes": Plan("routed", "Two lanes to one peer, through a router at 1 Gb/s", services.lanes),
    "feed": Plan("host", "A feed with 100 subscribers", services.feed),
    "zeromq": Plan("host", "Against ZeroMQ, on one host", zeromq.measure),
    "libfabric": Plan("direct", "fi_pingpong, on veth", networked.libfabric),
    "mpi-shm": Plan("host", "NetPIPE under Open MPI, on shared memory", local.mpi_shm),
    "mpi-crowded": Plan("host", "Four ranks of Open MPI on two CPUs", local.mpi_crowded),
    "mpi-xdp": Plan("routed", "NetPIPE under Open MPI, on xdp: through a router",
                    networked.mpi_xdp),
    "loss": Plan("routed", "Against TCP, through a router that drops frames", networked.loss),
    "shared": Plan("host", "On shared networks and busy CPUs", shared.measure),
    "switch": Plan("host", "The switch, for each datagram", local.switch),
}


def machine(build: Path) -> dict[str, str]:
    cpu = {line["field"]: line["data"] for line in json.loads(run("lscpu", "--json"))["lscpu"]}
    return {
        "CPU": f"{len(os.sched_getaffinity(0))} of {cpu['Model name:']}",
        "Hypervisor": cpu.get("Hypervisor vendor:", "none"),
        "System": platform.freedesktop_os_release()["PRETTY_NAME"],
        "Linux": platform.release(),
        "Compiler": run("cc", "--version").splitlines()[0],
        "DPDK": run("pkg-config", "--modversion", "libdpdk").strip(),
        "libfabric": run("pkg-config", "--modversion", "libfabric").strip(),
        "Open MPI": run("pkg-config", "--modversion", "ompi").strip(),
        "UCX": run("ucx_info", "-v").split()[2],
        "ZeroMQ": run("pkg-config", "--modversion", "libzmq").strip(),
        "Sluice": run(build / "apps/sluice", "--version").split()[-1],
    }


def measure(name: str, build: Path, scale: float) -> Group:
    plan, setting = PLANS[name], machine(build)
    bed = Bed(build, plan.place != "host", scale)
    sheet = Sheet(bed.trip_ns)
    plan.measure(bed, sheet)
    return Group(title=plan.title, date=date.today().isoformat(), scale=scale, machine=setting,
                 rows=sheet.rows, trials=sheet.trials, curves=sheet.curves)


# Inside the bed: NAME BUILD SCALE.
if __name__ == "__main__":
    try:
        json.dump(measure(sys.argv[1], Path(sys.argv[2]), float(sys.argv[3])), sys.stdout)
    except (Failure, TimeoutExpired) as failure:
        sys.exit(str(failure))
