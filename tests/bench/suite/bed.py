# SPDX-License-Identifier: BSD-3-Clause
"""Programs, pinned and placed in the bed that enter.sh made."""
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

Command = list[object]

SOURCES = Path(__file__).resolve().parent.parent
PATIENCE_S = 60


class Failure(Exception):
    pass


def run(*command: object) -> str:
    """The output of a program, or of one of the bed's functions."""
    words = [str(word) for word in command]
    done = subprocess.run(["bash", "-c", '"$@"', "bash", *words], stdin=subprocess.DEVNULL,
                          capture_output=True, text=True, timeout=PATIENCE_S)
    if done.returncode != 0:
        raise Failure(f"{' '.join(words)} gave {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


@dataclass
class Bed:
    build: Path
    networked: bool  # the client is on host a and the server on b, or else they share one
    scale: float

    def __post_init__(self) -> None:
        allowed = sorted(os.sched_getaffinity(0))
        if len(allowed) < 2:
            raise Failure("needs two CPUs")
        self.client_cpu, self.server_cpu = allowed[0], allowed[-1]
        self.server_ip = run("address_of", "b").strip() if self.networked else "127.0.0.1"

    def program(self, name: str) -> Path:
        return self.build / "tests/bench" / name

    def trip_ns(self) -> float:
        return float(run(self.program("trip"), self.client_cpu, self.server_cpu))

    def pair(self, server: Command, client: Command, ready: str = "") -> str:
        """The client's output. It starts once the server says `ready`, or else listens on TCP."""
        with tempfile.NamedTemporaryFile() as log:
            process = subprocess.Popen(self._placed("b", self.server_cpu, server),
                                       stdout=log, stderr=log)
            try:
                self._await(process, Path(log.name), ready)
                return run(*self._placed("a", self.client_cpu, client))
            finally:
                # The client's farewell may be lost, and a server that spins spoils the next run.
                process.terminate()
                process.wait()

    def _placed(self, host: str, cpu: int, command: Command) -> list[str]:
        inside = ["ip", "netns", "exec", host] if self.networked else []
        return [str(word) for word in [*inside, "taskset", "-c", cpu, *command]]

    def _await(self, server: "subprocess.Popen[bytes]", log: Path, ready: str) -> None:
        sockets: Command = ["ss", "-Hltn", *(["-N", "b"] if self.networked else [])]
        deadline = time.monotonic() + PATIENCE_S
        while not (ready in log.read_text() if ready else run(*sockets)):
            if server.poll() is not None or time.monotonic() > deadline:
                raise Failure(f"{server.args!r} did not start:\n{log.read_text()}")
            time.sleep(0.01)
