# SPDX-License-Identifier: BSD-3-Clause
"""The results as Markdown."""
from .results import Group, Reading, Results, Row, Spread, Trial, holds, judge, passes

HEADINGS = ["Figure", "Against", "CPUs", "Pairs", "Sluice", "Theirs", "Ratio", "Quartiles",
            "Target"]
TRIAL_HEADINGS = ["Row", "Device", "Figures, with their targets", "Verdict"]
# The quartiles of a single pair are its own ratio, and would claim that nothing varied.
MIN_PAIRS_FOR_QUARTILES = 2


def number(value: float) -> str:
    """To three significant digits, with no exponent."""
    return f"{float(f'{value:.3g}'):,.10g}"


def figure(value: float, unit: str) -> str:
    if unit == "/s":
        value, unit = (value / 1e6, "M/s") if value >= 1e6 else (value / 1e3, "k/s")
    elif unit == "µs" and value >= 1e3:
        value, unit = value / 1e3, "ms"
    elif unit == "µs" and value < 0.15:
        value, unit = value * 1e3, "ns"
    return f"{number(value)} {unit}"


def line(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def quartiles(spread: Spread) -> str:
    if spread["pairs"] < MIN_PAIRS_FOR_QUARTILES:
        return ""
    return f"{number(spread['ratio_p25'])} to {number(spread['ratio_p75'])}"


def spread_line(row: Row, spread: Spread) -> str:
    first, target, trip_ns = spread is row["spreads"][0], row["target"], spread["trip_ns"]
    return line([
        *([row["title"], row["rival"]] if first else ["", ""]),
        f"{spread['cpus']} {f'{trip_ns:.0f} ns' if trip_ns else ''}".strip(),
        str(spread["pairs"]),
        figure(spread["sluice"], row["unit"]),
        figure(spread["rival"], row["unit"]),
        number(spread["ratio"]),
        quartiles(spread),
        f"{target[0]} {target[1]:g}: **{judge(spread, target)}**" if target else ""])


def reading_text(reading: Reading) -> str:
    def amount(value: float) -> str:
        unit = reading["unit"]
        return f"{round(100 * value, 1):g}%" if unit == "%" else figure(value, unit).strip()

    text, target = f"{reading['name']} {amount(reading['value'])}", reading["target"]
    if not target:
        return text
    text += f" ({'≤' if target[0] == 'at most' else '≥'} {amount(target[1])})"
    return text if holds(reading["value"], target) else f"**{text}**"


def trial_cells(trial: Trial) -> list[str]:
    return [trial["name"], trial["device"],
            "; ".join([*map(reading_text, trial["readings"]), *trial["remarks"]]),
            "met" if passes(trial) else "missed"]


def section(group: Group) -> str:
    if trials := group.get("trials"):
        headings, lines = TRIAL_HEADINGS, [line(trial_cells(trial)) for trial in trials]
    else:
        headings = HEADINGS
        lines = [spread_line(row, spread) for row in group["rows"] for spread in row["spreads"]]
    return "\n".join([f"## {group['title']}", "", line(headings), "|---" * len(headings) + "|",
                      *lines, ""])


def verdict(results: Results) -> tuple[int, int]:
    """How many rows meet their target at every distance, and how many have one."""
    met = [all(judge(spread, target) == "met" for spread in row["spreads"])
           for group in results.values() for row in group["rows"] if (target := row["target"])]
    met += [passes(trial) for group in results.values() for trial in group.get("trials", [])]
    return sum(met), len(met)


def document(results: Results) -> str:
    settings: dict[str, list[str]] = {}
    for name, group in results.items():
        facts = "; ".join(f"{key}: {value}" for key, value in group["machine"].items())
        settings.setdefault(f"{group['date']}, scale {group['scale']:g}. {facts}", []).append(name)
    return "\n".join([
        "# Benchmark results\n",
        "{} of {} targets are met. Every link is virtual.".format(*verdict(results)),
        "Messages have 32 bytes unless stated.",
        "A ratio is Sluice's figure over the other's: the median of pairs that ran side by side.",
        "*CPUs* gives their distance, and the round trip of a cache line between them.\n",
        *map(section, results.values()),
        "## Hardware and versions\n",
        *(f"- {', '.join(names)}: {facts}." for facts, names in settings.items()), ""])
