"""The judge of one card: tasks in, reports out; builds in, verdicts out."""

import contextlib
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import geometric_mean
from typing import Self

from evo.build.builder import Build, Builder
from evo.compiled.seed import NoSeed, assemble
from evo.errors import EvoError, Fault
from evo.judge import emulation
from evo.judge.bench import Bench
from evo.judge.crew import Crew
from evo.judge.messages import Estimate, Problem, Program
from evo.judge.settings import JudgeSettings
from evo.profile import session
from evo.rejection import Rejected
from evo.targets import Device, get_target
from evo.tasks import Task, TaskReport
from evo.tasks.shapes import variants
from evo.verdict import Status, Timing, Verdict

WARM_TASKS = 16
_LEAST_FREE_MEMORY = 0.6
_HOPELESS = 0.4
"""A candidate below this share of the best speedup is timed only roughly."""
_LEAST_MARGIN = {True: 0.02, False: 0.05}
"""On a GPU and on a CPU: what differs from one process to the next, and no spread within one shows."""


@dataclass
class _Known:
    benches: dict[str, Bench]
    """By the label of the shape."""
    report: TaskReport
    timed: bool = False
    shrunk: str = ""
    """The constants that were lowered for the emulator."""


class Judge:
    """One call at a time. It keeps what it has learnt of every task, and the processes of the recent ones."""

    def __init__(self, target_name: str, settings: JudgeSettings, baseline: str | None = None) -> None:
        self._target = get_target(target_name)
        self._settings = settings
        self._baseline = baseline
        self.crew = Crew(self._target, settings)
        self._device: Device | None = None
        self._known: dict[str, _Known] = {}
        self._warm: list[_Known] = []

    def device(self) -> Device:
        self._device = self._device or self.crew.probe()
        return self._device

    def builder(self) -> Builder:
        """One that shares this judge's fork server, and so ends with it."""
        return Builder(self.device(), self._settings, self.crew.server)

    def check(self, task: Task, *, baselines: bool = True) -> TaskReport:
        """Whether the task can tell right from wrong and, if so, how fast its baselines are."""
        start = time.monotonic()
        if task.id not in self._known:
            self._known[task.id] = self._survey(task, baselines)
        elif self._known[task.id].timed or not baselines:
            return self._known[task.id].report
        known = self._known[task.id]
        if baselines and known.report.health == "sound" and self._target.timed:
            self._turn_to(known)
            self._time_baselines(known)
        known.report = replace(known.report, seconds=known.report.seconds + time.monotonic() - start)
        return known.report

    def judge(
        self, task: Task, build: Build, best: float | None = None, *, renaming: bool = False
    ) -> Verdict:
        """One that would beat `best`, the task's best speedup so far, is timed twice.

        With `renaming`, as for kernels from elsewhere, weights need not have the reference's names.
        """
        report = self.check(task)
        start = time.monotonic()
        known = self._known[task.id]
        if report.health != "sound":
            verdict = Verdict(Status.UNJUDGED, f"The task is {report.health}. {report.cause}", "task")
        else:
            self._turn_to(known)
            try:
                verdict = self._examine(
                    known, Program("candidate", build.source, build.binaries), best, renaming
                )
            except Rejected as rejection:
                verdict = rejection.verdict
                if not self._target.timed:
                    verdict = emulation.reconsidered(verdict, build.source, known.shrunk)
            finally:
                for bench in known.benches.values():
                    bench.dismiss_candidate()
            advice = self._target.advice_on_values(build.source) if verdict.gate == "values" else []
            reason = " ".join([verdict.reason, *advice])
            verdict = replace(verdict, reason=reason, notes=verdict.notes + build.notes)
            if self._settings.profile and verdict.timing and verdict.timing.beats(best or 0):
                verdict = replace(verdict, notes=verdict.notes + self.profile(task, build, verdict))
        return verdict.stamped(self.device(), build.seconds, time.monotonic() - start)

    def profile(self, task: Task, build: Build, verdict: Verdict) -> list[str]:
        """Notes on what bounds a verified candidate, at the task's first shape."""
        assert verdict.timing
        bench, *_ = self._known[task.id].benches.values()
        bench.rest()  # the profiled process makes inputs of its own
        program = Program("candidate", build.source, build.binaries)
        return session.profile(self.crew, self.device(), bench.problem, program, verdict.timing)

    def compiler_seed(self, task: Task) -> tuple[str | None, str]:
        """What torch.compile generates for a sound task, as a candidate; or why there is none."""
        if not self._target.timed:
            return None, "torch.compile needs the hardware"
        self.check(task)
        self._turn_to(known := self._known[task.id])
        try:
            benches = enumerate(known.benches.values())
            return assemble(task, [bench.trace(f"_{n}" if n else "") for n, bench in benches]), ""
        except NoSeed as error:
            return None, str(error)

    def contracts(self, task: Task) -> list[dict[str, str | bool]]:
        """For each shape of a task that was found sound, what a verdict on it vouches for."""
        self._turn_to(known := self._known[task.id])
        return [bench.contract() for bench in known.benches.values()]

    def forget(self, task: Task) -> None:
        if known := self._known.pop(task.id, None):
            self._cool(known)

    def close(self) -> None:
        for known in self._warm:
            for bench in known.benches.values():
                bench.close()
        self.crew.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _survey(self, task: Task, baselines: bool) -> _Known:
        known = _Known({}, TaskReport("sound"))
        try:
            shapes = variants(task.source)
        except EvoError as error:
            return _Known({}, TaskReport("broken", str(error)))
        if not self._target.timed:
            shapes, known.shrunk = emulation.fitted(shapes, task, self.crew)
        self._turn_to(known)
        reports = []
        for label, source in shapes:
            problem = Problem(
                source, task.siblings, self._target.name, self._settings.precision, self._settings.mode
            )
            bench = known.benches[label] = Bench(problem, self.crew, self.device(), self._settings)
            if baselines and self._target.timed and "compile" in self._settings.baselines:
                bench.expect_compile()
            reports.append(report := bench.survey())
            if label:
                lines = [*known.report.signature, f"also judged with {label}"]
                report = replace(
                    known.report, health=report.health, cause=_at(label, report.cause), signature=lines
                )
            known.report = report
            if report.health != "sound":
                self._cool(known)
                return known
        if reports:
            flops = geometric_mean(report.flops or 1 for report in reports)
            nbytes = geometric_mean(report.bytes or 1 for report in reports)
            known.report = replace(known.report, flops=flops, bytes=nbytes)
        return known

    def _time_baselines(self, known: _Known) -> None:
        programs = [Program(role) for role in dict.fromkeys(self._settings.baselines)]
        if self._baseline is not None:
            settings = self._settings.model_copy(update={"screen": False})
            built = Builder(self.device(), settings, self.crew.server).build(self._baseline)
            if isinstance(built, Verdict):
                raise EvoError(f"The baseline file does not build. {built.reason}")
            programs.append(Program("user", built.source, built.binaries))
        failures: dict[str, Verdict] = {}
        try:
            for bench in known.benches.values():
                failures |= bench.time_baselines(programs)
        except Rejected as rejection:
            raise Fault(f"A runner that does nothing failed: {rejection}") from rejection
        if "user" in failures:
            raise EvoError(f"The baseline file is not right. {failures['user'].reason}")
        for bench in known.benches.values():
            for role in failures:
                bench.calibration.baselines.pop(role, None)
        notes = [f"The {role} baseline is left out: {verdict.reason}" for role, verdict in failures.items()]
        known.report = replace(known.report, notes=known.report.notes + notes)
        if len(failures) == len(programs):
            known.report = replace(known.report, health="broken", cause=notes[0])
        else:
            baselines = [bench.calibration.baselines for bench in known.benches.values()]
            known.report = replace(known.report, baseline_ms=_mean_ms(baselines))
        known.timed = True

    def _examine(self, known: _Known, candidate: Program, best: float | None, renaming: bool) -> Verdict:
        benches, notes = list(known.benches.values()), set()
        for label, bench in known.benches.items():
            with _naming(label):
                notes.add(bench.check(candidate, renaming))
        if not self._target.timed:
            return emulation.passed(len(benches), known.shrunk, sorted(filter(None, notes)))
        estimates = []
        for label, bench in known.benches.items():
            with _naming(label):
                estimates.append(bench.time(_HOPELESS * best if best and len(benches) == 1 else 1e-3))
        timing = self._timing(benches, estimates, [bench.calibration.baselines for bench in benches])
        if best is None or timing.speedup > best * (1 + _LEAST_MARGIN[self._target.gpu]):
            second = []
            for label, bench in known.benches.items():
                with _naming(label):
                    second.append(bench.confirm())
            timing = self._timing(benches, [own for own, _ in second], [baselines for _, baselines in second])
            timing = replace(timing, confirmed=True)
        return Verdict(Status.VERIFIED, timing=timing, notes=sorted(filter(None, notes)))

    def _timing(
        self, benches: list[Bench], own: list[Estimate], baselines: list[dict[str, Estimate]]
    ) -> Timing:
        ms, baseline_ms = geometric_mean(estimate.ms for estimate in own), _mean_ms(baselines)
        fastest = min(baseline_ms, key=baseline_ms.__getitem__)
        noise = math.hypot(*(estimate.margin for estimate in (*own, *(each[fastest] for each in baselines))))
        roofline = geometric_mean(bench.calibration.roofline_ms for bench in benches) / ms
        return Timing(ms, baseline_ms, max(noise / len(own), _LEAST_MARGIN[self._target.gpu]), roofline)

    def _turn_to(self, known: _Known) -> None:
        if self._warm and self._warm[-1] is known:
            return
        free = min((bench.rest() for last in self._warm[-1:] for bench in last.benches.values()), default=1.0)
        self._warm = [*(other for other in self._warm if other is not known), known]
        keep = max(1, len(self._warm) // 2) if free < _LEAST_FREE_MEMORY else WARM_TASKS
        for oldest in self._warm[:-keep]:
            self._cool(oldest)

    def _cool(self, known: _Known) -> None:
        self._warm = [other for other in self._warm if other is not known]
        for bench in known.benches.values():
            bench.close()


def _mean_ms(by_shape: list[dict[str, Estimate]]) -> dict[str, float]:
    return {role: geometric_mean(baselines[role].ms for baselines in by_shape) for role in by_shape[0]}


def _at(label: str, text: str) -> str:
    return f"With {label}: {text}" if label and text else text


@contextlib.contextmanager
def _naming(label: str) -> Iterator[None]:
    try:
        yield
    except Rejected as rejection:
        verdict = rejection.verdict
        raise Rejected(verdict.status, verdict.gate, _at(label, verdict.reason)) from None
