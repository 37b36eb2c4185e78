"""The confined side: compile a task, watch the generated code being called, and convert it."""

import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from evo.codec import decode, encode
from evo.compiled.layout import layout
from evo.compiled.seed import NoSeed, Part
from evo.compiled.wrapper import convert
from evo.judge.examiner.inputs import draw_inputs
from evo.judge.examiner.reference import fresh
from evo.judge.messages import Problem
from evo.judge.tensors import unflatten
from evo.judge.workshop import Workshop, call
from evo.sandbox.channel import Channel

Place = tuple[int, torch.dtype, torch.Size, tuple[int, ...]]


@dataclass
class _Call:
    """One call of a generated module."""

    scope: dict[str, Any]
    arguments: list[Any]
    outputs: tuple[Any, ...] = ()

    @property
    def source(self) -> str:
        return Path(self.scope["__file__"]).read_text()


class _Verbatim(str):
    __repr__ = str.__str__


class Tracer:
    def __init__(self, channel: Channel) -> None:
        pass

    def warm(self, target: str, compiles: bool) -> None:
        pass

    def trace(self, problem: Any, suffix: str) -> Any:
        """A `Part`, or why there is none."""
        try:
            return encode(_part(Workshop(decode(Problem, problem)), suffix))
        except NoSeed as error:
            return str(error)


def _part(workshop: Workshop, suffix: str) -> Part:
    made_with: list[Any] = []

    def make(*arguments: Any, **named: Any) -> Any:
        made_with[:] = [arguments, named]
        return workshop.task.Model(*arguments, **named)

    model = workshop.construct(make)
    inputs, named = call(lambda *inputs, **named: (inputs, named), unflatten(*draw_inputs(workshop, fresh())))
    traced, result = _watch(model, inputs, named, {})
    if is_random := "aten.randint" in traced.source:  # its own generator would drop other elements
        traced, result = _watch(model, inputs, named, {"fallback_random": True})
    known = {"inputs": inputs, "named": named, **vars(workshop.task), **dict(_attributes(model, "self"))}
    names = dict(reversed(list(_places(known))))
    part = convert(traced.source, traced.scope, suffix)
    names_out = names | dict(_places({"out": traced.outputs}))
    return replace(
        part,
        layout=repr([layout(made_with), model.training, layout(inputs), layout(named)]),
        arguments=[_name(names, tensor) for tensor in traced.arguments],
        result=repr(pytree.tree_map_only(Tensor, lambda tensor: _Verbatim(_name(names_out, tensor)), result)),
        worth_a_graph=part.worth_a_graph and not is_random and _all_on_a_card(traced),
    )


def _watch(model: nn.Module, inputs: Any, named: Any, options: dict[str, Any]) -> tuple[_Call, Any]:
    calls: list[_Call] = []
    folder = os.environ["TORCHINDUCTOR_CACHE_DIR"]

    def on_event(frame: FrameType, event: str, value: Any) -> None:
        if frame.f_code.co_name == "call" and frame.f_code.co_filename.startswith(folder):
            if event == "call":
                calls.append(_Call(frame.f_globals, list(frame.f_locals["args"])))
            elif event == "return":
                calls[-1].outputs = value

    def backend(graph: Any, examples: Any) -> Callable[..., Any]:
        from torch._inductor import compile

        compiled = compile(graph, examples, options or None)

        def watched(*arguments: Any) -> Any:
            sys.setprofile(on_event)
            try:
                return compiled(*arguments)
            finally:
                sys.setprofile(None)

        return watched

    torch.compiler.reset()
    result = torch.compile(model, dynamic=False, backend=backend)(*inputs, **named)
    if len(calls) != 1:
        raise NoSeed(
            "torch.compile breaks it into several graphs" if calls else "torch.compile leaves it as it is"
        )
    return calls[0], result


def _attributes(module: nn.Module, path: str) -> Iterator[tuple[str, Any]]:
    """All that a module and its children hold, each by an expression."""
    plain = {name: value for name, value in vars(module).items() if name not in vars(nn.Module())}
    for name, value in (module._parameters | module._buffers | module._modules | plain).items():
        inner = f"{path}.{name}" if name.isidentifier() else f"getattr({path}, {name!r})"
        yield from _attributes(value, inner) if isinstance(value, nn.Module) else [(inner, value)]


def _places(values: dict[str, Any]) -> Iterator[tuple[Place, str]]:
    for name, value in values.items():
        for path, leaf in () if name.startswith("__") else pytree.tree_flatten_with_path(value)[0]:
            if isinstance(leaf, Tensor) and leaf.layout == torch.strided:
                yield _place(leaf), name + pytree.keystr(path)


def _place(tensor: Tensor) -> Place:
    return tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()


def _name(names: dict[Place, str], tensor: Any) -> str:
    if not isinstance(tensor, Tensor) or _place(tensor) not in names:
        raise NoSeed("torch.compile leaves a part of it to Python")
    return names[_place(tensor)]


def _all_on_a_card(traced: _Call) -> bool:
    return all(isinstance(each, Tensor) and each.is_cuda for each in (*traced.arguments, *traced.outputs))
