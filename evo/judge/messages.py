"""The values that pass between a judge, its examiners and its runners."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from evo.kernel.unit import Binary

Role = Literal["candidate", "user", "eager", "compile", "idle"]
"""`idle` computes nothing: its time is the harness's own."""

DIED = "It died."
"""Ends the reason of a runner that is gone. The judge, which can learn how, puts that in its place."""


class Distribution(StrEnum):
    """What the random source inside `get_inputs` is swapped for."""

    NATIVE = "the task's own inputs"
    SPIKED = "the previous inputs with a few elements changed"
    SIGNED = "signed inputs (standard normal)"
    LARGE = "large inputs (normal, deviation 100)"
    OFFSET = "inputs with a large mean (standard normal plus 1000)"
    HEAVY = "heavy-tailed inputs"


@dataclass(frozen=True)
class Program:
    role: Role
    source: str = ""
    binaries: dict[str, Binary] = field(default_factory=dict)


@dataclass(frozen=True)
class Problem:
    """One shape of a task, as both sides must set it up."""

    source: str
    siblings: dict[str, str]
    target: str
    precision: str
    mode: str


@dataclass(frozen=True)
class Tolerance:
    """For one output. Errors are relative to its scale: its root mean square, or `least_scale` if more."""

    rms: float
    worst: float
    least_scale: float = 0.0


@dataclass(frozen=True)
class Estimate:
    ms: float
    margin: float


@dataclass
class Calibration:
    """All that is learnt once about a problem. The judge keeps it, so that an examiner can be replaced."""

    seed: int
    tolerances: dict[Distribution, list[Tolerance]] = field(default_factory=dict)
    """Only for the distributions that the reference can take."""
    batch: int = 1
    """How many calls one reading of the clock spans."""
    long_batch: int = 1
    """The same for a candidate so fast that the cost of a reading would show in its time."""
    reference_ms: float = 0.0
    roofline_ms: float = 0.0
    floor_ms: float = 0.0
    """No honest kernel is faster."""
    own_ms: dict[int, float] = field(default_factory=dict)
    """By number of calls: the most that the examiner's own work on the clock is believed to take."""
    latency_ms: float = 0.0
    """From "go" to "done" when a runner has nothing to do."""
    baselines: dict[str, Estimate] = field(default_factory=dict)
