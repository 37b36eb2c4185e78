"""What an examiner can ask of a runner."""

import importlib
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from evo.build import extension
from evo.build.worker import import_source
from evo.codec import decode
from evo.judge.messages import Problem, Program
from evo.judge.runner.emulation import without_a_card
from evo.judge.runner.fence import fenced_inputs
from evo.judge.runner.inspection import Inspection
from evo.judge.sharing import HostSharing, Shared, sharing_for
from evo.judge.tensors import Layout, dtype_name, flatten, unflatten
from evo.judge.workshop import Workshop, call, seed_everything
from evo.kernel import supply
from evo.kernel.emulation import EmulatedKernel
from evo.kernel.unit import Binary, Unit
from evo.sandbox.channel import Channel
from evo.targets import get_target

SPIN_SECONDS = 0.1


class NotPlain(TypeError):
    """An output that could put off its work until it is looked at."""


class Runner:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._outputs: list[Any] = []
        self._calls: list[Any] = []
        self._fenced: list[Tensor] | None = None
        self._stage: Shared | None = None

    def warm(self, target: str, compiles: bool = False) -> None:
        """What can be done before there is a candidate, while another is judged."""
        self._sharing = sharing_for(get_target(target))
        if get_target(target).gpu:
            self._channel.spin = SPIN_SECONDS
            small = torch.rand(1, 8, 8, 8, device="cuda")
            (small @ small).sum().item()
        if compiles:
            importlib.import_module("torch._inductor.compile_fx")

    def load(self, *heap: int, problem: Any, program: Any, outputs: Any) -> dict[str, list[int]]:
        """Returns the shapes in the model's `state_dict`."""
        if isinstance(self._sharing, HostSharing):
            self._sharing.move_heap_into(*heap)
        self._workshop = Workshop(decode(Problem, problem))
        self._inspection = Inspection(self._workshop.device)
        self._model, self._forward = self._construct(decode(Program, program), outputs)
        return {
            key: list(value.shape)
            for key, value in self._model.state_dict().items()
            if torch.is_tensor(value)
        }

    def weigh(self, *fds: int, handle: str, keys: list[str], layout: Any) -> None:
        weights = self._sharing.borrow(handle, fds)
        views = decode(Layout, layout).views(weights.bytes)
        self._model.load_state_dict(dict(zip(keys, views, strict=True)), strict=False)
        self._workshop.synchronize()
        weights.close()

    def attach(self, *fds: int, handle: str, layout: Any) -> None:
        self._stage, self._layout = self._sharing.borrow(handle, fds), decode(Layout, layout)

    def detach(self) -> None:
        """Give memory back while others run."""
        self._outputs.clear()
        self._calls.clear()
        if self._stage:
            self._stage.close()
            self._stage = None
        torch.cuda.empty_cache()

    def prepare(self, forms: list[Any], seed: int | None) -> None:
        """All that can be done before the inputs are there, and so off the clock."""
        assert self._stage
        self._outputs.clear()
        if isinstance(self._sharing, HostSharing):
            self._sharing.copied = 0
        self._seed = seed
        self._calls = [
            unflatten(form, self._layout.views(self._stage.bytes, slot)) for slot, form in enumerate(forms)
        ]

    def go(self, inspect: bool) -> Any:
        results, findings = [], None
        if inspect:
            self._fence_inputs()
            self._inspection.begin(flatten(self._calls)[1])
        for arguments in self._calls:
            if self._seed is not None:
                seed_everything(self._seed)
            if inspect:
                with self._inspection:
                    results.append(call(self._forward, arguments))
                self._workshop.synchronize()
                findings = self._inspection.end(flatten(results)[1])
            else:
                results.append(call(self._forward, arguments))
        described = [self._describe(result) for result in results]
        self._workshop.synchronize()
        return described, findings

    def _fence_inputs(self) -> None:
        self._fenced = self._fenced or fenced_inputs(self._layout, get_target(self._workshop.problem.target))
        if self._fenced:
            form, inputs = flatten(self._calls)
            self._calls = unflatten(form, map(Tensor.copy_, self._fenced, inputs))

    def _describe(self, result: Any) -> Any:
        form, tensors = flatten(result)
        places = []
        for tensor in tensors:
            if type(tensor) not in (Tensor, nn.Parameter):
                raise NotPlain(f"forward returned a {type(tensor).__name__}, not a plain torch.Tensor")
            if tensor.device != self._workshop.device:
                raise TypeError(
                    f"forward returned a tensor on {tensor.device}, not on {self._workshop.device}"
                )
            lazy = tensor.is_conj() or tensor.is_neg()
            output, segment, offset = self._sharing.expose(tensor.clone() if lazy else tensor)
            self._outputs.append(output)
            places.append([segment, dtype_name(output.dtype), output.shape, output.stride(), offset])
        return form, places

    def _construct(self, program: Program, outputs: Any) -> tuple[nn.Module, Callable[..., Any]]:
        if program.role == "idle":
            return nn.Module(), self._idle(*outputs)
        if program.role in ("eager", "compile"):
            model = self._workshop.construct(self._workshop.task.Model)
            return model, torch.compile(model, dynamic=False) if program.role == "compile" else model
        model = construct_candidate(self._workshop, program)
        return model, without_a_card(model) if supply.emulator else model

    def _idle(self, form: Any, layout: Any) -> Callable[..., Any]:
        device = self._workshop.device
        places = decode(Layout, layout).places
        result = unflatten(
            form, [torch.empty(p.shape, dtype=getattr(torch, p.dtype), device=device) for p in places]
        )
        mark = torch.empty(1, device=device)

        def forward(*_: Any, **__: Any) -> Any:
            mark.zero_()  # a GPU takes time to turn from one process to another
            return result

        return forward


def construct_candidate(workshop: Workshop, program: Program) -> nn.Module:
    def binary_of(unit: Unit) -> Binary:
        if unit.key not in program.binaries:
            raise RuntimeError("hip, cuda, cpp and load_inline must be called as the file is imported")
        return program.binaries[unit.key]

    supply.binary_of = binary_of
    if not get_target(workshop.problem.target).timed:
        supply.emulator = EmulatedKernel
    extension.intercept(lambda unit: extension.load(unit, binary_of(unit)))
    module = import_source("candidate", program.source)
    kind = module.Model if program.role == "user" and not hasattr(module, "ModelNew") else module.ModelNew
    return workshop.construct(kind)
