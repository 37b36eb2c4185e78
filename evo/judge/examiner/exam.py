"""The calls that one contestant is put through. Every call is checked, and every call is on the clock."""

import itertools
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch

from evo.judge.examiner import clock
from evo.judge.examiner.contestant import Contestant, Round
from evo.judge.examiner.inputs import Draw
from evo.judge.examiner.reference import fresh
from evo.judge.examiner.stage import Stage
from evo.judge.messages import DIED, Calibration, Distribution, Estimate
from evo.judge.tensors import POISON, bits
from evo.rejection import Rejected
from evo.verdict import Status


@dataclass(frozen=True)
class _Length:
    """Slow calls get fewer rounds: their readings are steadier anyway."""

    least: int
    most: int
    ms: float

    def rounds(self, round_ms: float) -> int:
        return max(self.least, min(self.most, int(self.ms / round_ms)))


_FIRST, _CONFIRMING, _TRUSTED = _Length(3, 7, 150), _Length(5, 13, 600), _Length(3, 13, 600)
_NOISY, _PATIENCE = 0.1, 2
"""While the interval is wider than this, the rounds go on, up to this many times as long."""
_FAST = 0.5
"""Below this share of the reference's time, a candidate gets the long batch."""
_TOO_LARGE_TO_ALTERNATE = 6 << 30

_secret = random.SystemRandom()


class Exam:
    def __init__(self, contestant: Contestant, stage: Stage, calibration: Calibration) -> None:
        self.contestant = contestant
        self._key = contestant.key
        self._stage = stage
        self._calibration = calibration
        self._pooled: Iterator[Draw] = map(self._key.pooled, itertools.count())
        self._hostile = [
            kind for kind in self._key.tolerances if kind not in (Distribution.NATIVE, Distribution.SPIKED)
        ]
        self._singles: list[float] = []
        self._batch = calibration.batch

    def check(self, needs_own_kernel: bool) -> None:
        """One call on each distribution, compared in full."""
        self._stage.wipe()
        self.contestant.attach(self._stage)
        self._play([first := fresh()])
        self._play([self._spiked(first)])
        own_kernel = not needs_own_kernel
        for kind in (*self._hostile, *[Distribution.NATIVE] * (2 - len(self._hostile))):
            if own_kernel:
                self._play([fresh(kind)])
            else:
                own_kernel = self._inspect(fresh(kind))
        if not own_kernel:
            reason = "torch's operators computed the whole output: no kernel of its own changed it."
            raise Rejected(Status.SHORTCUT, "own_kernel", reason)

    def time(self, hopeless_ms: float) -> Estimate:
        """One that is slower than `hopeless_ms` stops after single calls, with a rough figure."""
        self._singles = [self._reading(self._play([next(self._pooled)]))]
        while len(self._singles) < 3 and sum(self._singles) < _FIRST.ms:
            self._singles.append(self._reading(self._play([next(self._pooled)])))
        if min(self._singles) > hopeless_ms + self._calibration.latency_ms:
            self._surprise(self._pooled.__next__, min(2, self._calibration.batch))
            return Estimate(min(self._singles), max(clock.estimate(self._singles).margin, 0.05))
        if min(self._singles) < _FAST * self._calibration.reference_ms:
            self._batch = self._calibration.long_batch
        return self._rounds(self._count(_FIRST, min(self._singles)), self._pooled.__next__, None)[0]

    def confirm(self, rival: Contestant) -> tuple[Estimate, Estimate]:
        """Its time and its rival's, turn about, on inputs that no candidate has had."""
        together = self._key.reference.nbytes < _TOO_LARGE_TO_ALTERNATE
        # Each new input costs a call of the reference too, and one of the rival.
        call_ms = min(self._singles) + 2 * self._calibration.reference_ms
        own, rivals = self._rounds(self._count(_CONFIRMING, call_ms), fresh, rival if together else None)
        if not together:
            self.contestant.detach()
            return own, time_trusted(rival, self._stage, self._calibration)
        rival.detach()
        return own, clock.estimate(rivals)

    def _count(self, length: _Length, call_ms: float) -> int:
        """Longer batches are steadier, so there are fewer of them."""
        batch = self._calibration.batch
        return max(length.least, length.rounds(batch * call_ms) * batch // self._batch)

    def _inspect(self, draw: Draw) -> bool:
        """Whether a kernel of its own shaped the output."""
        try:
            round = self._play([draw], inspect=True)
        except Rejected as rejection:
            reason = rejection.verdict.reason
            if rejection.verdict.status != Status.CRASHED or not (
                reason == DIED or "illegal memory" in reason
            ):
                raise
            hint = f"It failed on {draw.distribution} that end where memory does: does it read past an input?"
            raise Rejected(Status.CRASHED, "run", f"{hint} {reason}") from None
        if round.overrun:
            raise Rejected(Status.WRONG, "bounds", f"It wrote out of bounds, {round.overrun[:200]}.")
        return round.own_kernel

    def _rounds(
        self, count: int, native: Callable[[], Draw], rival: Contestant | None
    ) -> tuple[Estimate, list[float]]:
        """Rounds on hostile inputs come first, last and once between, so that no call is safe to cheat on."""
        batch = self._batch
        replay_after = _secret.randrange(count)
        readings: list[float] = []
        rivals: list[float] = []
        self._surprise(native, batch)
        if rival:
            rival.attach(self._stage)
            rival.play()
        for number in range(_PATIENCE * count):
            if number >= count and clock.estimate(readings).margin < _NOISY:
                break
            readings.append(self._reading(self._play(draws := [native() for _ in range(batch)])))
            if number == replay_after:
                slot = _secret.randrange(batch)
                self._play([self._spiked(draw) if i == slot else native() for i, draw in enumerate(draws)])
            if rival:
                self._stage.set([fresh() for _ in range(batch)])
                rivals.append(self._reading(rival.play()))
        self._surprise(native, batch)
        found = clock.held_to_singles(self._calibration, clock.estimate(readings), self._singles)
        if found.ms < self._calibration.floor_ms:
            reason = f"{found.ms:.3g} ms is impossible: writing the output takes {self._calibration.floor_ms:.3g} ms."
            raise Rejected(Status.SHORTCUT, "roofline", reason)
        return found, rivals

    def _surprise(self, native: Callable[[], Draw], batch: int) -> None:
        draws = [native() for _ in range(batch - 1)]
        kind = _secret.choice(self._hostile or [Distribution.NATIVE])
        draws.insert(_secret.randrange(len(draws) + 1), fresh(kind))
        self._play(draws)

    def _spiked(self, draw: Draw) -> Draw:
        return (
            Draw(Distribution.SPIKED, draw.seed) if Distribution.SPIKED in self._key.tolerances else fresh()
        )

    def _reading(self, round: Round) -> float:
        return clock.call_ms(self._calibration, round)

    def _play(self, draws: list[Draw], inspect: bool = False) -> Round:
        self._stage.set(draws)
        round = self.contestant.play(inspect)
        addresses = [outputs[0].data_ptr() for outputs in round.outputs if outputs[0].numel()]
        if len(set(addresses)) < len(addresses):
            reason = (
                "Two calls returned the same memory, so the second overwrote the first: return a new tensor."
            )
            raise Rejected(Status.WRONG, "interface", reason)
        if tampering := self._stage.tampering():
            raise Rejected(Status.WRONG, "inputs", tampering)
        for slot, draw in enumerate(draws):
            outputs, samples = round.outputs[slot], round.samples[slot]
            if self._key.knows_to_be_right(draw, samples):
                continue
            mistake = self._key.mistake(draw, self._stage.forms[slot], self._stage.inputs(slot), outputs)
            if not all(map(torch.equal, map(bits, samples), map(bits, self._key.sample(outputs)))):
                reason = "The output changed after forward had returned and the device was idle."
                raise Rejected(Status.SHORTCUT, "snapshot", reason)
            if mistake:
                raise Rejected(Status.WRONG, "values", mistake)
        for output in itertools.chain.from_iterable(round.outputs):
            if 0 not in output.stride():  # the allocator will hand this memory out again
                bits(output).fill_(POISON if output.itemsize == 1 else -1)
        return round


def time_trusted(contestant: Contestant, stage: Stage, calibration: Calibration) -> Estimate:
    """A baseline takes the same way as a candidate, but needs no checking."""
    rounds = play_unchecked(contestant, stage, calibration.batch, _TRUSTED.most)
    return clock.estimate([clock.call_ms(calibration, round) for round in rounds])


def play_unchecked(contestant: Contestant, stage: Stage, batch: int, count: int) -> list[Round]:
    contestant.attach(stage)
    rounds = []
    for _ in range(count + 2):
        stage.set([fresh() for _ in range(batch)])
        rounds.append(contestant.play())
        if len(rounds) >= 2 + _TRUSTED.least and sum(round.runner_ms for round in rounds[2:]) > _TRUSTED.ms:
            break
    contestant.detach()
    return rounds[2:]
