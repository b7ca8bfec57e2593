# SPDX-License-Identifier: BSD-3-Clause
"""Programs under Open MPI, on Sluice or on other transports."""
from pathlib import Path

from .bed import Bed, Command, run
from .contenders import SECONDS, Figures, flowing

OWN: Command = ["launch", "--mca", "pml", "ob1", "--mca", "btl"]
TCP = [*OWN, "self,tcp"]
SHARED = {
    "Open MPI; one copy": [*OWN, "self,vader"],
    # Up to some size, two copies through shared memory beat the default of one by the kernel.
    "Open MPI; two copies": [*OWN, "self,vader", "--mca", "btl_vader_single_copy_mechanism", "none",
                             "--mca", "btl_vader_eager_limit", 32768],
}
FABRIC_TCP: Command = ["launch", "--mca", "pml", "cm", "--mca", "mtl", "ofi",
                       "--mca", "btl", "self", "--mca", "mtl_ofi_provider_include", "tcp;ofi_rxm"]

# Open MPI's own binding would give each node's first CPU to both ranks.
PIN = 'cpus=("$1" "$2"); exec taskset -c "${cpus[OMPI_COMM_WORLD_RANK]}" "${@:3}"'


def on_sluice(bed: Bed, device: str) -> Command:
    return ["launch_on_sluice", bed.build / "apps/provider/libsluice-fi.so", device]


def netpipe(bed: Bed, launch: Command, sizes: list[int], repeats: int, *options: str) -> Figures:
    """Figures for each size. NetPIPE runs the sizes between them too."""
    run(*launch, "--mca", "mpi_yield_when_idle", 0, "-n", 2,
        "bash", "-c", PIN, "bash", bed.client_cpu, bed.server_cpu,
        "NPopenmpi", "-l", sizes[0], "-u", sizes[-1], "-n", repeats, "-p", 0, *options,
        "-o", "np.out")
    figures: Figures = {}
    for line in Path("np.out").read_text().splitlines():
        # Its rate, in units of 2^20 bits, has more digits than its time.
        size, rate, _ = line.split()
        per_s = float(rate) * 2**20 / 8 / int(size)
        figures[size] = {"one_way_us": 1e6 / per_s, **flowing(int(size), per_s)}
    return figures


def halo(bed: Bed, launch: Command, size: int, yields: bool) -> Figures:
    """Four ranks on two CPUs. `yields` is whether Open MPI itself gives an idle rank's CPU away."""
    said = run(*launch, "--mca", "mpi_yield_when_idle", int(yields), "-n", 4, "taskset", "-c",
               f"{bed.client_cpu},{bed.server_cpu}", bed.program("halo"), size, SECONDS)
    return {"each_us": float(said.split()[-1])}
