# SPDX-License-Identifier: BSD-3-Clause
"""Where a group writes down its rows and curves."""
from collections.abc import Callable
from statistics import mean

from .contenders import Figures
from .results import Curve, Points, Row, Spread, Target, Trial
from .rounds import Pair, Rounds, spreads

UNITS = {"msgs_per_s": "/s", "gbit_per_s": "Gb/s", "bulk_gbit_per_s": "Gb/s"}

# Between cores that share a cache, a line's round trip is well below this.
FAR_TRIP_NS = 250


def size_text(size: int) -> str:
    return (f"{size >> 20} MiB" if size >= 1 << 20 else
            f"{size >> 10} KiB" if size >= 1 << 10 else f"{size} B")


class Sheet:
    def __init__(self, trip_ns: Callable[[], float]) -> None:
        self.trip_ns = trip_ns
        self.rows: list[Row] = []
        self.trials: list[Trial] = []
        self.curves: list[Curve] = []

    def row(self, title: str, rival: str, unit: str, spreads: list[Spread],
            target: Target | None = None) -> None:
        self.rows.append(Row(title=title, rival=rival, unit=unit, target=target, spreads=spreads))

    def versus(self, title: str, rounds: Rounds, key: str, ours: str, rival: str,
               target: Target | None = None) -> None:
        """A row against another program."""
        self.row(title, rival, UNITS.get(key, "µs"), rounds.compare(ours, rival, key), target)

    def added(self, title: str, rounds: Rounds, ours: str, plain: str, allowance_us: float) -> None:
        """A row for how much longer our round trip is, against how much longer it may be."""
        self.row(title, "the allowance", "µs", spreads([
            Pair(a.figures["rtt_p50_us"] - b.figures["rtt_p50_us"], allowance_us,
                 a.trips_ns + b.trips_ns)
            for a, b in zip(rounds.runs[ours], rounds.runs[plain])]), ("at most", 1))

    def over_trip(self, title: str, rounds: Rounds, ours: str, far_target: Target) -> None:
        """Our round trip against a cache line's. Only with the CPUs far is that most of it."""
        pairs = [Pair(run.figures["rtt_p50_us"], mean(run.trips_ns) / 1e3, run.trips_ns)
                 for run in rounds.runs[ours]]
        for spread in spreads(pairs):
            is_far = (spread["trip_ns"] or 0) >= FAR_TRIP_NS
            self.row(title, "a cache line", "µs", [spread], far_target if is_far else None)

    def sliced(self, title: str, rival: str, unit: str, comparison: Figures,
               target: Target | None = None) -> None:
        """A row from a comparison that `sluice perf` has just made, in alternating slices."""
        parts = {cpus: comparison[cpus] for cpus in ("near", "far") if cpus in comparison}
        trip_ns = None if parts else self.trip_ns()
        self.row(title, rival, unit, [
            Spread(cpus=cpus, trip_ns=trip_ns, pairs=part["pairs"], sluice=part["sluice_median"],
                   rival=part.get("raw_median", part.get("baseline_median")), ratio=part["ratio"],
                   ratio_p25=part["ratio_p25"], ratio_p75=part["ratio_p75"])
            for cpus, part in (parts or {"": comparison}).items()], target)

    def plot(self, plot: str, panel: str, label: str, points: Points) -> None:
        """Add to the curve of this name, or start it."""
        for curve in self.curves:
            if (curve["plot"], curve["panel"], curve["label"]) == (plot, panel, label):
                curve["points"] += points
                return
        self.curves.append(Curve(plot=plot, panel=panel, label=label, points=points))

    def plot_percentiles(self, panel: str, label: str, figures: Figures) -> None:
        self.plot("latency", panel, label,
                  [(point["percentile"], point["us"]) for point in figures["rtt_percentiles"]
                   if 50 <= point["percentile"] <= 99.99])

    def plot_size(self, panel: str, label: str, size: int, gbit_per_s: float) -> None:
        self.plot("bandwidth", panel, label, [(size, gbit_per_s)])
        self.plot("rate", panel, label, [(size, gbit_per_s / (size * 8e-9))])

    def plot_sweep(self, panel: str, names: list[str], by_size: dict[int, Rounds]) -> None:
        for size, rounds in by_size.items():
            for name in names:
                self.plot_size(panel, name, size, rounds.median(name, "gbit_per_s"))
