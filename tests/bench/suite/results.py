# SPDX-License-Identifier: BSD-3-Clause
"""What the JSON file holds, and so all that the table and the plots know."""
from typing import Literal, TypedDict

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
    curves: list[Curve]


Results = dict[str, Group]


def judge(spread: Spread, target: Target) -> Literal["met", "missed", "unsure"]:
    bound, value = target
    held = spread["ratio"] <= value if bound == "at most" else spread["ratio"] >= value
    return "unsure" if spread["cpus"] == "moving" else "met" if held else "missed"
