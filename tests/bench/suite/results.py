# SPDX-License-Identifier: BSD-3-Clause
"""What the JSON file holds, and so all that the table and the plots know."""
from typing import Literal, NotRequired, TypedDict

Target = tuple[Literal["at most", "at least"], float]
Points = list[tuple[float, float]]


class Spread(TypedDict):
    """Medians over some pairs, and the quartiles of Sluice's figure over the rival's."""

    cpus: str  # "near" or "far" if both occurred, "moving" if no pair held still, or else ""
    trip_ns: float | None  # a cache line's round trip, where the rival is another program
    pairs: int
    sluice: float
    rival: float
    ratio: float
    ratio_p25: float
    ratio_p75: float


class Row(TypedDict):
    title: str
    rival: str
    unit: str
    target: Target | None
    spreads: list[Spread]


class Reading(TypedDict):
    name: str
    value: float
    unit: str
    target: Target | None


class Trial(TypedDict):
    """A row that is one run and not a series of pairs, with targets for the figures themselves."""

    name: str
    device: str
    readings: list[Reading]
    remarks: list[str]


class Curve(TypedDict):
    plot: str
    panel: str
    label: str
    points: Points


class Group(TypedDict):
    title: str
    date: str
    scale: float
    machine: dict[str, str]
    rows: list[Row]
    trials: NotRequired[list[Trial]]
    curves: list[Curve]


Results = dict[str, Group]


def holds(value: float, target: Target | None) -> bool:
    return not target or (value <= target[1] if target[0] == "at most" else value >= target[1])


def passes(trial: Trial) -> bool:
    return all(holds(reading["value"], reading["target"]) for reading in trial["readings"])


def judge(spread: Spread, target: Target) -> Literal["met", "missed", "unsure"]:
    held = holds(spread["ratio"], target)
    return "unsure" if spread["cpus"] == "moving" else "met" if held else "missed"
