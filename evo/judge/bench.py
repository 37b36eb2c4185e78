"""One shape of one task, set up for judging: its examiner, its baselines and what was learnt about it."""

import contextlib
import hashlib
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from evo import quiet
from evo.build.cache import cache_folder
from evo.codec import decode, encode
from evo.compiled.seed import NoSeed, Part
from evo.errors import Fault
from evo.judge.crew import Crew
from evo.judge.messages import DIED, Calibration, Distribution, Estimate, Problem, Program, Role
from evo.judge.settings import JudgeSettings
from evo.rejection import Rejected
from evo.sandbox.channel import Closed, Late, Raised
from evo.sandbox.process import Process
from evo.targets import Device
from evo.tasks import TaskReport
from evo.verdict import Verdict

_TRACER = "evo.compiled.tracer:Tracer"
_DRIFT = 1.03
"""A baseline timed beside a candidate is believed up to this much slower: the candidate may be the cause."""
_CALLS_ALLOWED = 200
"""A slow task earns its candidates this many calls of the reference, beyond `run_seconds`."""
_SECONDS_A_TRITON_KERNEL = 2
"""Triton compiles in the first call, and a whole network may have a hundred kernels."""


class ExaminerFailed(Fault):
    """During set-up this is the task's doing. Later it is a fault."""


class Bench:
    def __init__(self, problem: Problem, crew: Crew, device: Device, settings: JudgeSettings) -> None:
        self.calibration = Calibration(secrets.randbits(62))
        self.problem = problem
        self._crew = crew
        self._device = device
        self._settings = settings
        self._examiner: Process | None = None
        self._runners: dict[str, Process] = {}
        self._baselines: dict[str, Program] = {}
        self._compiler: Process | None = None

    def expect_compile(self) -> None:
        """torch.compile takes as long to import as a survey does, so the two can overlap."""
        self._compiler = self._crew.compiling_runner(self._compile_cache)

    def survey(self) -> TaskReport:
        """Does the task run, repeat, and depend on its input?"""
        notes = []
        try:
            for distribution in Distribution:
                if cause := self._calibrate(distribution):
                    if distribution == Distribution.NATIVE:
                        return TaskReport("weak", f"{cause[0].upper()}{cause[1:]}.")
                    notes.append(f"Not tested on {distribution}: {cause}.")
            found = self._call("survey")
            self._learn()
        except ExaminerFailed as error:
            return TaskReport("broken", str(error))
        health = "weak" if found["weakness"] else "sound"
        report = {"health": health, "cause": found.pop("weakness") or "", "notes": notes, **found}
        return decode(TaskReport, report)

    def time_baselines(self, baselines: Sequence[Program]) -> dict[str, Verdict]:
        """Returns the verdicts on those that failed."""
        self._admit(Program("idle"))
        if self._compiler:
            self._compiler.answer()
        with self._silence():
            self._ask("idle", "learn_overhead")
        self._dismiss("idle")
        self._learn()
        failures: dict[str, Verdict] = {}
        for program in baselines:
            self._baselines[program.role] = program
            try:
                self._start_baseline(program.role)
                if program.role == "user":
                    self._ask("user", "check", role="user")
                with self._silence():
                    found = decode(Estimate, self._ask(program.role, "time_baseline", role=program.role))
                self.calibration.baselines[program.role] = found
            except Rejected as rejection:
                failures[program.role] = rejection.verdict
        for role in list(self._runners):
            if role not in self.calibration.baselines or role != self.fastest:
                self._dismiss(role)
        return failures

    @property
    def fastest(self) -> str:
        return min(self.calibration.baselines, key=lambda role: self.calibration.baselines[role].ms)

    def check(self, candidate: Program, renaming: bool) -> str | None:
        """Raises `Rejected`, or returns a note on how its weights were matched."""
        seconds = self._settings.run_seconds + _CALLS_ALLOWED * self.calibration.reference_ms / 1e3
        compiling = _SECONDS_A_TRITON_KERNEL * candidate.source.count("@triton.jit")
        note = self._admit(candidate, seconds + min(compiling, self._settings.build_seconds), renaming)
        self._crew.settle_dying()  # the last candidate could still write to the stage
        self._ask("candidate", "check", role="candidate")
        return note

    def time(self, hopeless_speedup: float) -> Estimate:
        hopeless_ms = self.calibration.baselines[self.fastest].ms / hopeless_speedup
        with self._silence():
            return decode(Estimate, self._ask("candidate", "time", hopeless_ms=hopeless_ms))

    def confirm(self) -> tuple[Estimate, dict[str, Estimate]]:
        """The candidate's time once more, and the baselines' as they stand beside it."""
        baselines, role = self.calibration.baselines, self.fastest
        try:
            self._start_baseline(role)
        except Rejected as rejection:
            raise Fault(f"The {role} baseline no longer runs: {rejection}") from rejection
        with self._silence():
            found = self._ask("candidate", "confirm", rival=role, seconds=self._settings.build_seconds)
        own, rival = decode(tuple[Estimate, Estimate], found)
        if rival.ms * _DRIFT < baselines[role].ms:  # the first figure was taken at a noisy moment
            baselines[role] = rival
        believed = min(rival.ms, _DRIFT * baselines[role].ms)
        # If the machine was busy instead, the candidate's time is off by as much, and the interval says so.
        return own, baselines | {role: Estimate(believed, max(rival.margin, rival.ms / believed - 1))}

    def contract(self) -> dict[str, str | bool]:
        return decode(dict[str, str | bool], self._call("contract"))

    def trace(self, suffix: str) -> Part:
        """What torch.compile makes of this shape, mostly from the cache that its baseline left."""
        self.rest()  # the tracer makes inputs of its own
        seconds, noisy = self._settings.build_seconds, self._crew.target.shares_cores
        with self._crew.compiling_runner(self._compile_cache, _TRACER) as tracer, quiet.making_noise(noisy):
            tracer.answer()
            try:
                found = tracer.call("trace", seconds, problem=encode(self.problem), suffix=suffix)
                if not isinstance(found, str):
                    return decode(Part, found)
            except (Raised, Closed, ValueError) as error:
                found = f"torch.compile failed ({str(error)[:600] or tracer.ending()})"
        raise NoSeed(found)

    def dismiss_candidate(self) -> None:
        self._dismiss("candidate")

    def rest(self) -> float:
        """Returns the share of the device's memory that is free."""
        with contextlib.suppress(Fault):
            return float(self._call("rest")) if self._examiner else 1.0
        return 1.0

    def close(self) -> None:
        """End its processes. What was learnt stays, and they start again when they are needed."""
        for process in filter(None, (self._examiner, self._compiler, *self._runners.values())):
            self._crew.retire(process)
        self._examiner = self._compiler = None
        self._runners.clear()

    @property
    def _compile_cache(self) -> Path:
        identity = hashlib.sha256(repr((self.problem, self._device)).encode()).hexdigest()[:32]
        return cache_folder() / "compile" / identity

    def _calibrate(self, distribution: Distribution) -> str | None:
        self._open()
        try:
            cause: str | None = self._call("calibrate", distribution=distribution)
        except ExaminerFailed as error:  # inputs out of its range may even take the GPU context with them
            if distribution == Distribution.NATIVE:
                raise
            return f"the reference fails ({str(error).splitlines()[0]})"
        self._learn()
        return cause

    def _learn(self) -> None:
        learnt = decode(Calibration, self._call("calibration"))
        self.calibration = replace(learnt, baselines=self.calibration.baselines)

    def _start_baseline(self, role: str) -> None:
        if role not in self._runners:
            self._admit(self._baselines[role], renaming=True)
            with quiet.making_noise(self._crew.target.shares_cores):
                self._ask(role, "warm_baseline", role=role)

    def _admit(self, program: Program, seconds: float | None = None, renaming: bool = False) -> str | None:
        self._open()
        role: Role = program.role
        if role == "compile":
            runner = self._runners[role] = self._compiler or self._crew.compiling_runner(self._compile_cache)
            self._compiler = None
            runner.answer()
        else:
            runner = self._runners[role] = self._crew.runner()
        arguments = {"program": encode(program), "seconds": seconds or self._settings.build_seconds}
        note: str | None = self._ask(
            role, "admit", [runner.channel.socket.fileno()], renaming=renaming, **arguments
        )
        return note

    def _dismiss(self, role: str) -> None:
        if runner := self._runners.pop(role, None):
            self._crew.retire(runner)
            with contextlib.suppress(Fault):
                self._call("dismiss", role=role)

    @contextlib.contextmanager
    def _silence(self) -> Iterator[None]:
        self._crew.settle_dying()
        self._crew.settle_spare()
        with quiet.in_silence(self._crew.target.shares_cores):
            yield

    def _ask(self, subject: str, method: str, /, fds: Sequence[int] = (), **arguments: Any) -> Any:
        """A call in which the runner of `subject` may be rejected."""
        reply = self._call(method, fds, **arguments)
        if "value" in reply:
            return reply["value"]
        verdict = decode(Verdict, reply["verdict"])
        if not verdict.reason.endswith(DIED):
            raise Rejected(verdict.status, verdict.gate, verdict.reason)
        ending = self._runners[subject].ending()
        raise Rejected(verdict.status, ending.gate, f"{verdict.reason.removesuffix(DIED)}It {ending}.")

    def _open(self) -> Process:
        if self._examiner is None:
            self._examiner = self._crew.examiner()
            self._crew.settle_dying()  # for their memory
            known = {"problem": self.problem, "device": self._device, "calibration": self.calibration}
            self._call("open", **{name: encode(value) for name, value in known.items()})
        return self._examiner

    def _call(self, method: str, /, fds: Sequence[int] = (), **arguments: Any) -> Any:
        examiner = self._open()
        seconds = self._settings.build_seconds + self._settings.run_seconds + self.calibration.reference_ms
        try:
            return examiner.call(method, seconds, fds, **arguments)
        except (Raised, Closed) as error:
            self.close()
            if isinstance(error, Raised):
                raise ExaminerFailed(str(error)) from error
            how = f"ran for over {seconds:.0f} s" if isinstance(error, Late) else examiner.ending()
            raise ExaminerFailed(f"The reference {how}.") from error
