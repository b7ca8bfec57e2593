# SPDX-License-Identifier: BSD-3-Clause
"""Measure Sluice beside its peers, and write results.json, results.md and plots.

The groups that are run replace their own part of the results, and the rest stays. Needs root and
two idle CPUs. Exits 1 if a group could not be measured; a missed target is only reported.
"""
import json
import os
import re
import subprocess
import sys
import time
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from . import plots, table
from .bed import SOURCES, Failure
from .groups import PLANS
from .results import Results
from .shared import group as shared

NO_BED = 77


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise ArgumentTypeError(str(error)) from None


def parse_arguments() -> Namespace:
    parser = ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help=SUPPRESS)
    parser.add_argument("--out", type=Path, help="the results' folder (default: BUILD/bench)")
    parser.add_argument("--scale", type=float, default=1, help="run this many times as long")
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--only", nargs="+", choices=PLANS, default=list(PLANS), metavar="GROUP",
                       help=f"of {', '.join(PLANS)}")
    which.add_argument("--draw", dest="only", action="store_const", const=[],
                       help="measure nothing, and draw the results again")
    which.add_argument("--rows", type=pattern, metavar="PATTERN",
                       help="only the rows of `shared` whose names match; the results stay")
    parser.add_argument("--dev", nargs="+", choices=shared.DEVICES, metavar="DEVICE",
                        help=f"for --rows: of {', '.join(shared.DEVICES)} (default: udp)")
    arguments = parser.parse_args()
    if arguments.dev and not arguments.rows:
        parser.error("--dev goes with --rows")
    if not 0 < arguments.scale <= 10:
        parser.error("--scale must be above 0, and at most 10")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    folder = arguments.out or arguments.build / "bench"
    if arguments.rows:
        try:
            shared.explore(arguments.build.resolve(), arguments.scale, arguments.rows,
                           arguments.dev or ["udp"], folder)
        except Failure as failure:
            sys.exit(str(failure))
        return
    saved = folder / "results.json"
    if not arguments.only and not saved.exists():
        sys.exit(f"there is no {saved} to draw")
    results: Results = json.loads(saved.read_text()) if saved.exists() else {}
    folder.mkdir(parents=True, exist_ok=True)

    failed = []
    for name in arguments.only:
        start = time.monotonic()
        done = subprocess.run(
            [SOURCES / "enter.sh", PLANS[name].place, sys.executable, "-Bm", "suite.groups", name,
             arguments.build.resolve(), str(arguments.scale)],
            env=os.environ | {"PYTHONPATH": str(SOURCES)}, stdout=subprocess.PIPE, text=True)
        if done.returncode == NO_BED:
            sys.exit(done.stdout.strip().removeprefix("SKIP: "))
        if done.returncode != 0:
            failed.append(name)
            continue
        results[name] = json.loads(done.stdout)
        results = {key: results[key] for key in PLANS if key in results}
        saved.write_text(json.dumps(results, indent=1) + "\n")
        print(f"{table.section(results[name])}\n{name} took {time.monotonic() - start:.0f} s.\n",
              flush=True)

    (folder / "results.md").write_text(table.document(results))
    plots.draw(results, folder)
    print("{} of {} targets are met; see {}".format(*table.verdict(results), folder))
    if failed:
        sys.exit(f"could not measure {', '.join(failed)}; any results for them are older")


main()
