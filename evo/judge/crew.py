"""The confined processes of one judge."""

from dataclasses import replace
from pathlib import Path

import psutil

from evo import cores
from evo.codec import decode
from evo.errors import EvoError, Fault
from evo.judge.settings import JudgeSettings
from evo.sandbox.channel import Closed, Raised
from evo.sandbox.process import ForkServer, Process
from evo.targets import Device, Target

_EXAMINER = "evo.judge.examiner.service:Examiner"
_RUNNER = "evo.judge.runner.service:Runner"


class Crew:
    """A GPU context takes as long to make and to end as a verdict does, so both overlap the untimed work."""

    def __init__(self, target: Target, settings: JudgeSettings) -> None:
        self.target = target
        self.confined = not settings.unconfined
        self.cores: list[int] = []
        """The CPUs that are kept for this judge, if any are."""
        self._settings = settings
        self._files = [str(path) for pattern in target.device_files for path in Path("/dev").glob(pattern)]
        self._folders, self._environment = target.folders(), target.environment()
        modules = [service.partition(":")[0] for service in (_EXAMINER, _RUNNER)]
        modules += ["evo.judge.runner.triton"] if target.gpu else []
        self.server = ForkServer(modules, confined=self.confined)
        self._spare: Process | None = None
        self._dying: list[Process] = []

    def probe(self) -> Device:
        with self.spawn(_EXAMINER) as process:
            device = decode(Device, process.ask("probe", target=self.target.name))
            if self.target.gpu and (kept := cores.plan(self._settings.cores)):
                self.cores = kept.get(process.ask("pci_address"), [])
        return device

    def shrink(self, source: str, siblings: dict[str, str]) -> dict[str, int] | None:
        """Constants that make a task fit the emulator; None if none do."""
        with self.spawn(_EXAMINER) as process:
            try:
                found = process.call("shrink", self._settings.build_seconds, source=source, siblings=siblings)
                return None if found is None else decode(dict[str, int], found)
            except (Closed, Raised, ValueError):  # the survey that follows tells what is wrong with the task
                return {}

    def examiner(self) -> Process:
        """It holds several copies of the inputs and outputs, so it may use most of the machine's memory."""
        return self._warm(self.spawn(_EXAMINER, memory_bytes=int(0.8 * psutil.virtual_memory().total)))

    def compiling_runner(self, cache: Path, service: str = _RUNNER) -> Process:
        """It is ready once it has answered. Each task has a cache of its own, since it may be model-written."""
        cache.mkdir(parents=True, exist_ok=True)
        environment = dict.fromkeys(("TORCHINDUCTOR_CACHE_DIR", "TRITON_HOME"), str(cache))
        environment["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # its pool needs /dev/shm
        # Its probes of the compiler, and its precompiled header, would be made again for each task.
        environment |= {"TORCHINDUCTOR_VEC_ISA_OK": "1", "TORCHINDUCTOR_CPP_CACHE_PRECOMPILE_HEADERS": "0"}
        process = self.spawn(service, str(cache), environment=environment)
        process.begin("warm", target=self.target.name, compiles=True)
        return process

    def runner(self) -> Process:
        self.settle_spare()
        runner, self._spare = self._spare or self._warm(self.spawn(_RUNNER)), None
        self._spare = self.spawn(_RUNNER)
        self._spare.begin("warm", target=self.target.name)
        return runner

    def retire(self, process: Process) -> None:
        process.kill()
        self._dying.append(process)

    def settle_dying(self) -> None:
        while self._dying:
            self._dying.pop().close()

    def settle_spare(self) -> None:
        """Wait until it is warm, and see that it still lives: its death must not be blamed on a candidate."""
        if not self._spare:
            return
        try:
            self._spare.answer()
            self._spare.ask("detach")
        except (Fault, EvoError):  # `runner` tries again, and reports the cause
            self._spare.close()
            self._spare = None

    def close(self) -> None:
        self.server.close()
        for process in filter(None, (self._spare, *self._dying)):
            process.close()

    def _warm(self, process: Process) -> Process:
        try:
            process.ask("warm", target=self.target.name)
        except BaseException:
            process.close()
            raise
        return process

    def spawn(self, service: str, *writable: str, **changes: object) -> Process:
        policy = self._settings.policy(writable=[*self._files, *writable], readable=self._folders, **changes)
        environment = self._environment | policy.environment
        return self.server.spawn(service, replace(policy, environment=environment, cores=self.cores))
