# SPDX-License-Identifier: BSD-3-Clause
"""Play a scene in the bed that enter.sh made, as an actor that is told when to end.

Whatever is still running after that goes with the bed.
"""
import json
import os
import pickle
import signal
import sys
import time
from contextlib import suppress
from itertools import permutations
from pathlib import Path
from select import select
from subprocess import Popen

from ..bed import Failure, run
from .actor import Actor
from .scene import Flow, FlowLogs, Outcome, Scene

FIRST_PORT = 7000
NOTABLY_LATE_MS = 5
COALESCE_NS = 50_000
NICEST = -20
# Real-time priorities. The cable stands for hardware, so nothing may delay it.
ENDS, DIRECTOR, CABLE = 10, 20, 30


def hurry(pid: int, priority: int) -> None:
    with suppress(PermissionError):
        os.sched_setscheduler(pid, os.SCHED_RR, os.sched_param(priority))


def favour() -> None:
    """Put this process and its children ahead of the machine's other work."""
    # Linux may share the CPUs among sessions first, and only then look at a process's niceness.
    os.setsid()
    with suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, 0, NICEST)
        Path("/proc/self/autogroup").write_text(str(NICEST))


def sleep_until(time_ns: int) -> None:
    """Give up if stdin ends first, since an interrupt does not reach this session."""
    select([sys.stdin], [], [], max(0, time_ns - time.monotonic_ns()) / 1e9)
    if time.monotonic_ns() < time_ns:
        raise Failure("interrupted")


class Stage:
    def __init__(self, build: Path, scene: Scene) -> None:
        self.build, self.scene = build, scene
        self.local = scene.place == "host"
        # tbf sets a timer for each frame, which at 1 Gb/s would leave the cable no CPU.
        self.cable_shapes = scene.heavy and scene.delay_ms > 0
        self.daemons: dict[str, Actor] = {}

    def start(self, host: str, program: str, *arguments: object) -> Actor:
        scene = self.scene
        inside = [] if self.local else ["ip", "netns", "exec", host]
        actor = Actor(program, [*inside, self.build / program, *arguments])
        actor.await_ready()
        # At real-time priority, fast ends would fill a CPU. The kernel then stops the cable with
        # them for 50 ms, to let other tasks run.
        if not scene.heavy:
            hurry(actor.process.pid, ENDS)
        return actor

    def shape(self) -> None:
        scene = self.scene
        if self.local:
            run("ip", "link", "set", "lo", "mtu", 1500)
        elif scene.heavy:
            # As a NIC would. A wake-up and an ack for each frame or two would use up the CPUs.
            for host in "a", "b":
                run("on", host, "ethtool", "-K", "eth0", "gro", "on")
                run("on", host, "sh", "-c",
                    f"echo {COALESCE_NS} >/sys/class/net/eth0/gro_flush_timeout")
        if scene.policer:
            run("rule", "forward", f"iifname to-a limit rate over {scene.policer} drop")
        if scene.queue_bytes and not self.cable_shapes:
            # Half a millisecond of tokens, so that a late timer costs the link nothing.
            burst_bytes = max(4000, round(scene.mbit_per_s * 1e6 / 8 * 0.0005))
            for link in {"to-a" if flow.reverse else "to-b" for flow in scene.flows}:
                run("tc", "-n", "router", "qdisc", "add", "dev", link, "root", "tbf", "rate",
                    f"{scene.mbit_per_s}mbit", "burst", burst_bytes, "limit", scene.queue_bytes)

    def lay_cable(self) -> list[Actor]:
        scene = self.scene
        bottleneck = [scene.mbit_per_s, scene.queue_bytes] if self.cable_shapes else []
        cable = [Actor("the cable", [self.build / "tests/bench/cable", *ends,
                                     round(scene.delay_ms * 1e3), round(scene.jitter_ms * 1e3),
                                     "reordering" if scene.reordering else "ordered", *bottleneck])
                 for ends in permutations(("to-router", "to-b"))]
        for direction in cable:
            direction.await_ready()
            hurry(direction.process.pid, CABLE)
        return cable

    def device(self, host: str, transport: str) -> str:
        if transport != "daemon":
            return "xdp:eth0" if transport == "xdp" else transport
        host = "a" if self.local else host
        socket = Path.cwd() / f"{host}.sock"
        if host not in self.daemons:
            # Beside hogs it has its default spin. Elsewhere it shares the CPUs with the cable.
            setting = (["--dev", "udp", "--addr", "127.0.0.1"] if self.local else
                       ["--dev", "xdp:eth0", "--spin-us", "0"])
            self.daemons[host] = self.start(host, "apps/sluiced/sluiced", *setting,
                                            "--socket", socket)
        return f"daemon:{socket}"

    def cast(self, flow: Flow, port: int) -> list[Actor]:
        """The receiver, and then the senders."""
        sender, receiver = ("b", "a") if flow.reverse else ("a", "b")
        address = "127.0.0.1" if self.local else run("address_of", receiver).strip()
        return [self.start(host, "tests/bench/load/load", role, self.device(host, flow.transport),
                           address, port, flow.call_bytes, flow.absent_hosts)
                for host, role in [(receiver, "listen"), *[(sender, "connect")] * flow.clients]]

    def direct(self, casts: list[list[Actor]], cable: list[Actor]) -> None:
        print("ready", flush=True)
        end_ns = int(input())
        zero_ns = end_ns - round(self.scene.seconds * 1e9)
        for _ in range(self.scene.hogs):
            Popen(["sh", "-c", "while :; do :; done"])
        hurry(0, DIRECTOR)
        for flow, actors in zip(self.scene.flows, casts):
            for actor in actors:
                actor.tell(zero_ns + round(flow.start_s * 1e9), end_ns)
        for event in self.scene.events:
            sleep_until(zero_ns + round(event.at_s * 1e9))
            if event.what == "lengthen":
                for direction in cable:
                    direction.tell(round(1.5 * self.scene.delay_ms * 1e3))
            else:
                casts[0][event.end == "sender"].process.send_signal(
                    signal.SIGSTOP if event.what == "stop" else signal.SIGCONT)
        sleep_until(end_ns)

    def play(self) -> Outcome:
        scene = self.scene
        favour()
        if scene.hogs:
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
        self.shape()
        cable = self.lay_cable() if scene.delay_ms else []
        casts = [self.cast(flow, port) for port, flow in enumerate(scene.flows, FIRST_PORT)]
        self.direct(casts, cable)

        faults = cable_faults(cable)
        flows = [FlowLogs(start_s=flow.start_s, receiver=receiver.report(),
                          senders=[sender.report() for sender in senders])
                 for flow, (receiver, *senders) in zip(scene.flows, casts)]
        remarks = [f"{flow.transport} ended: {log['error']}"
                   for flow, logs in zip(scene.flows, flows) for log in logs["senders"]
                   if log["error"]]
        return Outcome(flows=flows, remarks=remarks + faults)


def cable_faults(cable: list[Actor]) -> list[str]:
    """What the bed did to the run beyond what the scene asked for."""
    reports = [direction.report() for direction in cable]
    lost = sum(report["lost"] for report in reports)
    late_ms = max((report["late_ms"] for report in reports), default=0)
    return [*([f"the cable lost {lost} frames"] if lost else []),
            *([f"the cable ran {late_ms:.0f} ms late"] if late_ms > NOTABLY_LATE_MS else [])]


# Inside the bed: BUILD SCENE, the last pickled and in hex.
if __name__ == "__main__":
    try:
        stage = Stage(Path(sys.argv[1]), pickle.loads(bytes.fromhex(sys.argv[2])))
        json.dump(stage.play(), sys.stdout)
    except Failure as failure:
        sys.exit(str(failure))
