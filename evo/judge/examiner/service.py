"""What a judge can ask of an examiner."""

import functools
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from evo.codec import decode, encode
from evo.export.contract import contract
from evo.judge.examiner import clock, shrink, survey
from evo.judge.examiner.contestant import Contestant
from evo.judge.examiner.exam import Exam, play_unchecked, time_trusted
from evo.judge.examiner.key import Key
from evo.judge.examiner.precision import Unusable, calibrate
from evo.judge.examiner.reference import Reference, fresh
from evo.judge.examiner.stage import Stage
from evo.judge.messages import Calibration, Distribution, Problem, Program
from evo.judge.sharing import sharing_for
from evo.judge.workshop import Workshop
from evo.rejection import Rejected
from evo.sandbox.channel import Channel
from evo.targets import Device, get_target
from evo.verdict import Status

MAX_BATCH = 32
_SPANS_MS = {"cuda": (12, 48), "cpu": (5, 5)}
"""How long the reference should take over a batch and a long one, for the clock's jitter not to matter.

On a CPU, a longer batch would push its own inputs out of the cache.
"""
_BATCH_BYTES = {"cuda": 8 << 30, "cpu": 64 << 20}
_IDLE_ROUNDS = 9


def _may_reject(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def answer(*args: Any, **kwargs: Any) -> Any:
        try:
            return {"value": method(*args, **kwargs)}
        except Rejected as rejection:
            return {"verdict": encode(rejection.verdict)}

    return answer


class Examiner:
    def __init__(self, channel: Channel) -> None:
        self._contestants: dict[str, Contestant] = {}
        self._staged: Stage | None = None
        self._exam: Exam | None = None

    def probe(self, target: str) -> Any:
        return encode(get_target(target).probe())

    def pci_address(self) -> str:
        card: Any = torch.cuda.get_device_properties(0)
        return f"{card.pci_domain_id:04x}:{card.pci_bus_id:02x}:{card.pci_device_id:02x}.0"

    def shrink(self, source: str, siblings: dict[str, str]) -> dict[str, int] | None:
        return shrink.shrink(source, siblings)

    def warm(self, target: str) -> None:
        self._sharing = sharing_for(get_target(target))

    def open(self, problem: Any, device: Any, calibration: Any) -> None:
        self._device, self._calibration = decode(Device, device), decode(Calibration, calibration)
        self._workshop = Workshop(decode(Problem, problem))
        self._reference = Reference(self._workshop, self._calibration.seed)
        self._key = Key(self._reference, self._calibration.tolerances)

    def calibrate(self, distribution: str) -> str | None:
        """Returns why the distribution cannot be used, if it cannot."""
        try:
            self._key.tolerances[Distribution(distribution)] = calibrate(
                self._reference, Distribution(distribution)
            )
        except Unusable as error:
            return str(error)
        return None

    def survey(self) -> dict[str, Any]:
        reference, calibration, kind = self._reference, self._calibration, self._workshop.device.type
        weakness = survey.weakness(self._key)
        form, inputs = reference.inputs(fresh())
        calibration.reference_ms = min(
            self._milliseconds(lambda: reference.run(form, inputs)) for _ in range(2)
        )
        most = max(1, min(MAX_BATCH, _BATCH_BYTES[kind] // reference.nbytes))
        # At least two where they fit: only then does a buffer that two calls share show.
        calibration.batch, calibration.long_batch = (
            min(max(round(span / calibration.reference_ms), 2), most) for span in _SPANS_MS[kind]
        )
        return {
            "weakness": weakness,
            "signature": survey.signature(reference),
            "operators": list(reference.flops),
            "flops": reference.flops.total() + reference.other_flops,
            "bytes": survey.bytes_moved(reference),
        }

    def contract(self) -> dict[str, Any]:
        return contract(self._reference)

    def calibration(self) -> Any:
        return encode(self._calibration)

    @_may_reject
    def admit(self, fd: int, program: Any, seconds: float, renaming: bool) -> str | None:
        """Load a runner with a program and the secret weights. Returns a note on how they were matched."""
        parsed = decode(Program, program)
        self.dismiss(parsed.role)
        contestant = self._contestants[parsed.role] = Contestant(fd, self._sharing, self._key)
        contestant.allow(seconds)
        shapes = contestant.load(parsed)
        return None if parsed.role == "idle" else self._weigh(contestant, shapes, renaming)

    def dismiss(self, role: str) -> None:
        if contestant := self._contestants.pop(role, None):
            contestant.close()
            self._exam = None

    @_may_reject
    def learn_overhead(self) -> None:
        calibration, reference, stage = self._calibration, self._reference, self._stage
        for batch in sorted({1, calibration.batch, calibration.long_batch}):
            clock.learn_overhead(
                calibration, play_unchecked(self._contestants["idle"], stage, batch, _IDLE_ROUNDS)
            )
        rate = self._device.bytes_per_second or stage.copy_rate()
        calibration.roofline_ms = survey.roofline_ms(reference, self._device, rate)
        # A measured rate is no limit: pure writes, or a quieter moment, can beat it.
        calibration.floor_ms = survey.floor_ms(
            reference, self._device, self._device.bytes_per_second or 8 * rate
        )

    @_may_reject
    def time_baseline(self, role: str) -> Any:
        return encode(time_trusted(self._contestants[role], self._stage, self._calibration))

    @_may_reject
    def warm_baseline(self, role: str) -> None:
        """torch.compile compiles in its first call."""
        play_unchecked(self._contestants[role], self._stage, 1, -1)

    @_may_reject
    def check(self, role: str) -> None:
        self._exam = Exam(self._contestants[role], self._stage, self._calibration)
        self._exam.check(needs_own_kernel=role == "candidate")

    @_may_reject
    def time(self, hopeless_ms: float) -> Any:
        assert self._exam
        return encode(self._exam.time(hopeless_ms))

    @_may_reject
    def confirm(self, rival: str, seconds: float) -> Any:
        assert self._exam
        self._contestants[rival].allow(seconds)
        return [encode(found) for found in self._exam.confirm(self._contestants[rival])]

    def rest(self) -> float:
        """Give memory back while other tasks are judged. Returns the share of the device's that is free."""
        if self._staged:
            self._staged.shared.close()
        self._staged = None
        self._exam = None
        return self._sharing.give_back()

    @property
    def _stage(self) -> Stage:
        if self._staged is None:
            self._staged = Stage(self._reference, self._sharing, self._device, self._calibration.long_batch)
        return self._staged

    @functools.cached_property
    def _key_as_constructed(self) -> Key:
        """For a candidate that cannot take our weights."""
        reference = Reference(self._workshop, seed=None)
        tolerances = {}
        for distribution in self._key.tolerances:
            try:
                tolerances[distribution] = calibrate(reference, distribution)
            except Unusable:
                continue
        return Key(reference, tolerances)

    def _weigh(self, contestant: Contestant, shapes: dict[str, list[int]], renaming: bool) -> str | None:
        weights = self._reference.weights
        wanted = {key: list(weight.shape) for key, weight in weights.items()}
        if shapes == wanted:
            contestant.weigh(weights)
            return None
        if renaming and wanted.items() <= shapes.items():
            contestant.weigh(weights)
            return "Its state_dict has more keys than the reference's; those kept their own values."
        if renaming and list(shapes.values()) == list(wanted.values()):
            contestant.weigh(dict(zip(shapes, weights.values(), strict=True)))
            return "Its weights have other names, and were matched by order and shape."
        key = self._key_as_constructed if renaming else None
        if key and Distribution.NATIVE in key.tolerances and not survey.weakness(key):
            contestant.key = key
            return "Its weights could not be matched, so both models kept those that the same seed gave them."
        missing = [f"{key}{shape}" for key, shape in wanted.items() if shapes.get(key) != shape]
        extra = [f"{key[:80]}{shape[:8]}" for key, shape in shapes.items() if wanted.get(key) != shape]
        reason = (
            f"Its state_dict must have the reference's keys and shapes, but lacks {missing[:8]} "
            f"and adds {extra[:8]}. Register a buffer of its own with persistent=False."
        )
        raise Rejected(Status.WRONG, "interface", reason)

    def _milliseconds(self, work: Callable[[], list[Tensor]]) -> float:
        self._workshop.synchronize()
        start = time.perf_counter()
        work()
        self._workshop.synchronize()
        return 1e3 * (time.perf_counter() - start)
