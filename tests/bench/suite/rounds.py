# SPDX-License-Identifier: BSD-3-Clause
"""Alternating runs of several programs, and the ratios of those that ran side by side."""
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median, median_low, quantiles
from typing import NamedTuple

from .bed import Bed
from .contenders import Figures
from .results import Spread

Contenders = dict[str, Callable[[], Figures]]

# Cache-line trips are of two kinds if they differ this much.
FAR_FACTOR = 2

# No figure rests on fewer.
LEAST_PAIRS = 5


class Run(NamedTuple):
    figures: Figures
    trips_ns: tuple[float, ...]  # just before and just after


class Pair(NamedTuple):
    sluice: float
    rival: float
    trips_ns: tuple[float, ...]


def alike(trips_ns: tuple[float, ...]) -> bool:
    return max(trips_ns) < FAR_FACTOR * min(trips_ns)


def spread(cpus: str, pairs: list[Pair]) -> Spread:
    ratios = [p.sluice / p.rival for p in pairs]
    low, middle, high = quantiles(ratios, method="inclusive")
    return Spread(cpus=cpus, trip_ns=median(median(p.trips_ns) for p in pairs), pairs=len(pairs),
                  sluice=median(p.sluice for p in pairs), rival=median(p.rival for p in pairs),
                  ratio=middle, ratio_p25=low, ratio_p75=high)


def spreads(pairs: list[Pair]) -> list[Spread]:
    """Near and far apart, each if it has enough pairs; or else all of them, as unsure."""
    still = [p for p in pairs if alike(p.trips_ns)]
    border_ns = FAR_FACTOR * min((median(p.trips_ns) for p in still), default=0)
    near = [p for p in still if median(p.trips_ns) < border_ns]
    far = [p for p in still if p not in near]
    kinds = {"near": near, "far": far} if far else {"": near}
    return ([spread(cpus, kind) for cpus, kind in kinds.items() if len(kind) >= LEAST_PAIRS]
            or [spread("moving", pairs)])


@dataclass
class Rounds:
    """Each contender's runs. "TCP; BBR" is one setting of TCP, whose best in a round counts."""

    runs: dict[str, list[Run]]
    usual_ns: float  # the median cache-line trip

    def part(self, key: str) -> "Rounds":
        """Of programs that each give several sets of figures, the set under `key`."""
        return Rounds({name: [Run(run.figures[key], run.trips_ns) for run in runs]
                       for name, runs in self.runs.items()}, self.usual_ns)

    def best(self, name: str, key: str) -> list[Run]:
        choose = min if key.endswith("_us") else max
        settings = [runs for setting, runs in self.runs.items() if setting.split("; ")[0] == name]
        return [Run(choose(tried, key=lambda run: float(run.figures[key])).figures,
                    tuple(trip for run in tried for trip in run.trips_ns))
                for tried in zip(*settings)]

    def typical(self, name: str, key: str) -> Figures:
        """The middle run by `key`, of those with the CPUs at their usual distance if any were."""
        runs = self.best(name, key)
        usual = [run for run in runs if alike((self.usual_ns, *run.trips_ns))] or runs
        return sorted(usual, key=lambda run: float(run.figures[key]))[len(usual) // 2].figures

    def median(self, name: str, key: str) -> float:
        return float(self.typical(name, key)[key])

    def compare(self, ours: str, rival: str, key: str) -> list[Spread]:
        return spreads([Pair(a.figures[key], b.figures[key], a.trips_ns + b.trips_ns)
                        for a, b in zip(self.best(ours, key), self.best(rival, key))])


def alternate(bed: Bed, count: int, contenders: Contenders) -> Rounds:
    """Each round runs every contender once, in the opposite order to the round before."""
    runs: dict[str, list[Run]] = {name: [] for name in contenders}
    order = list(contenders)
    after_ns = bed.trip_ns()
    for _ in range(max(LEAST_PAIRS, round(count * bed.scale))):
        for name in order:
            before_ns, figures, after_ns = after_ns, contenders[name](), bed.trip_ns()
            runs[name].append(Run(figures, (before_ns, after_ns)))
        order.reverse()
    return Rounds(runs, median_low(run.trips_ns[0] for each in runs.values() for run in each))


def sweep(bed: Bed, count: int, sizes: list[int],
          contenders: Callable[[int], Contenders]) -> dict[int, Rounds]:
    """Each round runs every size, so that no size has a spell of near or far CPUs to itself."""
    at = {size: contenders(size) for size in sizes}
    whole = alternate(bed, count, {f"{size} {name}": contender
                                   for size in sizes for name, contender in at[size].items()})
    return {size: Rounds({name: whole.runs[f"{size} {name}"] for name in at[size]}, whole.usual_ns)
            for size in sizes}
