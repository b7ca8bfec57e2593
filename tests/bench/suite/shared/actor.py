# SPDX-License-Identifier: BSD-3-Clause
"""A program that says "ready", takes lines of numbers, and ends by printing JSON."""
import json
from subprocess import PIPE, STDOUT, Popen
from typing import Any

from ..bed import Command, Failure


class Actor:
    def __init__(self, name: str, command: Command) -> None:
        self.name = name
        self.process = Popen([str(word) for word in command], stdin=PIPE, stdout=PIPE,
                             stderr=STDOUT, text=True)

    def await_ready(self) -> None:
        assert self.process.stdout
        said = ""
        for line in self.process.stdout:
            if "ready" in line.split():
                return
            said += line
        raise Failure(f"{self.name} did not start:\n{said}")

    def tell(self, *numbers: int) -> None:
        print(*numbers, file=self.process.stdin, flush=True)

    def report(self) -> Any:
        said = self.process.communicate()[0]
        if self.process.returncode != 0:
            raise Failure(f"{self.name} gave {self.process.returncode}:\n{said}")
        return json.loads(said)
