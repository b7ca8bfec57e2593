# SPDX-License-Identifier: BSD-3-Clause
"""Run rows: the light scenes side by side, and then the heavy ones alone."""
import json
import os
import pickle
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import TextIO

from ..bed import NO_BED, PATIENCE_S, SOURCES, Bed, Failure
from ..results import Trial, passes
from ..sheet import Sheet
from ..table import trial_cells
from .rows import Row, rows
from .scene import STEPS_PER_S, TCP, FlowLogs, Outcome, Scene

Outcomes = dict[Scene, Outcome]

DEVICES = ["udp", "xdp", "daemon", *TCP]
SCENES_PER_CPU = 5
# The whole group has every row on udp, and these on xdp: and through the daemon.
SAMPLE = {"beside-20M-cubic-joins-q250K", "beside-20M-bbr-first-q1", "beside-1G-cubic-joins-q1",
          "beside-1G-bbr-reverse-q1", "jitter-0.5-ordered", "stall-sender-20x8ms", "route-longer",
          "policer-deep-cubic", "busy-cpus", "absent-hosts"}
PANELS = {"beside-20M-cubic-joins-q250K": "CUBIC joins, 20 Mb/s",
          "beside-20M-bbr-first-q1": "Joining BBR, 20 Mb/s",
          "beside-1G-cubic-joins-q1": "CUBIC joins, 1 Gb/s",
          "policer-deep-cubic": "CUBIC joins, 10 Mb/s policer",
          "jitter-0.5-ordered": "Each alone, with jitter",
          "route-longer": "Each alone, longer route at 3 s"}


def play(build: Path, scene: Scene) -> Outcome:
    outside = {key: value for key, value in os.environ.items()
               if key not in ("SLUICE_IN_BED", "BASH_ENV")}
    try:
        done = subprocess.run(
            [SOURCES / "enter.sh", "cabled" if scene.delay_ms else scene.place, sys.executable,
             "-Bm", "suite.shared.stage", build], env=outside | {"PYTHONPATH": str(SOURCES)},
            input=pickle.dumps(scene), stdout=subprocess.PIPE, timeout=scene.seconds + PATIENCE_S)
    except subprocess.TimeoutExpired:
        raise Failure(f"this did not end: {scene}") from None
    if done.returncode == NO_BED:
        raise Failure(done.stdout.decode().strip().removeprefix("SKIP: "))
    if done.returncode != 0:
        raise Failure(f"could not play {scene}")
    outcome: Outcome = json.loads(done.stdout)
    return outcome


def logs(row: Row, outcomes: Outcomes) -> list[FlowLogs]:
    return [flow for scene in row.scenes for flow in outcomes[scene]["flows"]]


def judge(row: Row, outcomes: Outcomes) -> Trial:
    return Trial(name=row.name, device=row.device, readings=row.read(*logs(row, outcomes)),
                 remarks=[text for scene in row.scenes for text in outcomes[scene]["remarks"]])


def play_rows(build: Path, chosen: list[Row], progress: TextIO) -> Outcomes:
    """Print a line for each row as it ends. A scene that several rows need is played once."""
    outcomes: Outcomes = {}
    scenes = sorted(dict.fromkeys(scene for row in chosen for scene in row.scenes),
                    key=lambda scene: -scene.seconds)
    for heavy, at_once in (False, SCENES_PER_CPU * len(os.sched_getaffinity(0))), (True, 1):
        pool = ThreadPoolExecutor(at_once)
        playing = {pool.submit(play, build, s): s for s in scenes if s.heavy == heavy}
        try:
            for future in as_completed(playing):
                outcomes[playing[future]] = future.result()
                for row in chosen:
                    if playing[future] in row.scenes and outcomes.keys() >= set(row.scenes):
                        name, device, figures, verdict = trial_cells(judge(row, outcomes))
                        print(f"{verdict:6} {name:32} {device:6} {figures}", file=progress,
                              flush=True)
        finally:
            pool.shutdown(cancel_futures=True)
    return outcomes


def plot(sheet: Sheet, panel: str, row: Row, outcomes: Outcomes) -> None:
    flows = [flow for scene in row.scenes for flow in scene.flows]
    for flow, log in zip(flows, logs(row, outcomes)):
        label = f"TCP, {TCP[flow.transport]}" if flow.transport in TCP else "Sluice on udp"
        sheet.plot("shared", panel, label,
                   [(round(flow.start_s + step / STEPS_PER_S, 1), round(rate, 2))
                    for step, rate in enumerate(log["receiver"]["mbit_per_s"], 1)])


def measure(bed: Bed, sheet: Sheet) -> None:
    on_udp = {row.name: row for row in rows("udp", bed.scale)}
    chosen = [*on_udp.values(), *(row for device in ("xdp", "daemon")
                                  for row in rows(device, bed.scale) if row.name in SAMPLE)]
    outcomes = play_rows(bed.build, chosen, sys.stderr)
    sheet.trials += [judge(row, outcomes) for row in chosen]
    for name, panel in PANELS.items():
        plot(sheet, panel, on_udp[name], outcomes)


def explore(build: Path, scale: float, pattern: re.Pattern[str], devices: list[str],
            folder: Path) -> None:
    """Run some rows, and keep their whole logs."""
    every = [row for device in devices for row in rows(device, scale)]
    chosen = [row for row in every if pattern.search(row.name)]
    if not chosen:
        raise Failure("\n".join(["no row matches, of:", *dict.fromkeys(r.name for r in every)]))
    outcomes = play_rows(build, chosen, sys.stdout)
    folder.mkdir(parents=True, exist_ok=True)
    saved = folder / "rows.json"
    saved.write_text(json.dumps({f"{row.name} {row.device}": logs(row, outcomes)
                                 for row in chosen}) + "\n")
    met = sum(passes(judge(row, outcomes)) for row in chosen)
    print(f"{met} of {len(chosen)} rows meet their targets; their logs are in {saved}")
