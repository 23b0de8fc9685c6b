"""Builds a module from its class, and records what it computes."""

import contextlib
import json
import math
import operator
import random
import threading
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

from pinnsweep.errors import InputError, user_code
from pinnsweep.models.modules.graph import TRACED_POINTS, Graph, Held

_NUDGE = 0.1  # of the weights: a gate that starts closed would hide what lies behind it
_GENERATORS = threading.Lock()  # those that a constructor may draw from belong to the whole process
_KEPT_WHOLE = ("softplus", "elu", "silu", "mish", "sigmoid", "detach")  # their parts would lose range, or meaning


@contextlib.contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """The caller's generators and default type end as they were."""
    with _GENERATORS, torch.random.fork_rng([]):
        before = random.getstate(), np.random.get_state(), torch.get_default_dtype()
        random.seed(seed)
        np.random.seed(seed % 2**32)
        torch.default_generator.manual_seed(seed)
        torch.set_default_dtype(torch.float32)
        try:
            yield
        finally:
            random.setstate(before[0])
            np.random.set_state(before[1])
            torch.set_default_dtype(before[2])


def build(kind: type, sizes: tuple[int, int], arguments: Mapping[str, Any], seed: int) -> torch.nn.Module:
    with _seeded(seed), user_code(f"building {kind.__name__}"):
        module = kind(*sizes, **arguments)
        for part in module.modules():  # a tensor that is a plain attribute may depend on the seed too
            for name in [name for name, each in vars(part).items() if isinstance(each, torch.Tensor)]:
                part.register_buffer(name, vars(part).pop(name))
        if any(each.is_complex() for each in tensors_of(module).values()):
            raise InputError("it has complex weights; keep the real and imaginary parts as two real tensors")
        return module.to("cpu", torch.float32)


def tensors_of(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    return dict(module.named_parameters()) | dict(module.named_buffers())


def weights_of(graph: Graph, tensors: Mapping[str, torch.Tensor]) -> np.ndarray:
    weights = np.zeros(graph.size)
    for name, held in graph.tensors.items():
        weights[held.positions] = tensors[name].detach().numpy()
    return weights


def nudged(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    generator = torch.Generator().manual_seed(0)

    def moved(tensor: torch.Tensor) -> torch.Tensor:
        size = _NUDGE * (tensor.square().mean().sqrt().item() or 1)
        return tensor + size * torch.randn(tensor.shape, generator=generator, dtype=tensor.dtype)

    return {name: moved(each.detach()) if each.requires_grad else each for name, each in tensors_of(module).items()}


def trace(kind: type, sizes: tuple[int, int], arguments: Mapping[str, Any]) -> Graph:
    module, other = (build(kind, sizes, arguments, seed) for seed in (0, 1))
    if not any(each.requires_grad for each in module.parameters()):
        raise InputError("it has no parameter to train; keep layers in attributes or in an nn.ModuleList")
    points = torch.tensor(np.random.default_rng(0).uniform(-1, 1, (6 * TRACED_POINTS, sizes[0])), dtype=torch.float32)
    with _seeded(0), torch.no_grad(), user_code(f"calling {kind.__name__}"):
        tensors = nudged(other)
        expected = _checked_outputs(other, tensors, points, sizes[1])
        graph = _recorded(module, points[:TRACED_POINTS])
        found = torch.cat([graph(each, list(tensors.values())) for each in points.split(TRACED_POINTS)])
    if not _agree(found, expected):
        raise InputError(
            "what it computes depends on more than its tensors; keep layers in an nn.ModuleList, and any random "
            "number in a buffer"
        )
    return graph


def _agree(first: torch.Tensor, second: torch.Tensor) -> bool:
    return first.shape == second.shape and bool((first - second).abs().max() <= 1e-3 * second.abs().max())


def _checked_outputs(
    module: torch.nn.Module, tensors: Mapping[str, torch.Tensor], points: torch.Tensor, outputs: int
) -> torch.Tensor:
    def at(own: torch.Tensor) -> Any:
        return torch.func.functional_call(module, {name: each.clone() for name, each in tensors.items()}, own.clone())

    whole, half = at(points), len(points) // 2
    if (shape := getattr(whole, "shape", None)) != (len(points), outputs):
        given = type(whole).__name__ if shape is None else list(shape)
        raise InputError(
            f"for points {list(points.shape)} it must return [{len(points)}, {outputs}], but gives {given}"
        )
    if not whole.isfinite().all():
        raise InputError("its outputs are not finite for inputs between -1 and 1")
    if not torch.equal(whole, at(points)):
        raise InputError("its outputs are random, as with dropout, so they have no derivatives")
    if not torch.equal(whole[:half], at(torch.cat([points[:half], 0.5 - points[half:]]))[:half]) or not _agree(
        at(points[half:]), whole[half:]
    ):
        raise InputError(
            "it mixes points, as batch normalisation does: a point's outputs may depend on that point alone"
        )
    return whole


def _layer_norm(x: Any, shape: list[int], weight: Any, bias: Any, epsilon: float) -> tuple[Any, Any, Any]:
    """In plain steps, since torch's own has wrong higher derivatives in forward mode."""
    axes = list(range(-len(shape), 0))
    centred = x - (mean := x.mean(axes, keepdim=True))
    scaled = centred * (factor := ((centred * centred).mean(axes, keepdim=True) + epsilon).rsqrt())
    scaled = scaled if weight is None else scaled * weight
    return scaled if bias is None else scaled + bias, mean, factor


def _recorded(module: torch.nn.Module, points: torch.Tensor) -> Graph:
    from torch._decomp import _core_aten_decompositions_post_autograd as core_decompositions
    from torch.fx.experimental.proxy_tensor import make_fx

    tensors = tensors_of(module)
    table = {op: each for op, each in core_decompositions().items() if op.overloadpacket.__name__ not in _KEPT_WHOLE}
    table[torch.ops.aten.native_layer_norm.default] = _layer_norm
    # These have no derivatives in forward mode.
    table[torch.ops.aten.copy.default] = lambda old, new, *_: new.to(old.dtype).expand(old.shape).clone()
    table[torch.ops.aten._cdist_forward.default] = lambda a, b, p, _: (
        (a[..., None, :] - b[..., None, :, :]).abs().pow(p).sum(-1).pow(1 / p)
    )

    def call(own: torch.Tensor, *held: torch.Tensor) -> torch.Tensor:
        return torch.func.functional_call(module, dict(zip(tensors, held)), own.clone()).clone()

    try:
        # In two passes, since a custom autograd function can be traced, but not be rid of its work in place.
        examples = [points, *(each.detach().clone() for each in tensors.values())]
        traced = make_fx(torch.func.functionalize(make_fx(call, {})(*examples)), table)(*examples)
    except RuntimeError as error:
        if "_local_scalar_dense" in str(error):
            raise InputError("it branches on a tensor's value, or makes a number of it; use torch.where") from error
        raise
    traced.graph.eliminate_dead_code()
    inputs, calls = ([node for node in traced.graph.nodes if node.op == op] for op in ("placeholder", "call_function"))
    numbers = {node: number for number, node in enumerate([*inputs, *calls])}

    def encoded(argument: Any) -> Any:
        match argument:
            case list() | tuple():
                return list(map(encoded, argument))
            case torch.fx.Node(op="get_attr"):
                own = getattr(traced, argument.target)
                return {"numbers": own.flatten().tolist(), "shape": list(own.shape), "dtype": _type_name(own.dtype)}
            case torch.fx.Node():
                return {"value": numbers[argument]}
            case torch.dtype() | torch.layout() | torch.memory_format():
                return {"torch": _type_name(argument)}
            case torch.device():
                return {"device": None}
        return argument

    nodes = [
        (_name(node), encoded(node.args), {key: encoded(each) for key, each in _keywords(node).items()})
        for node in calls
    ]
    products = (
        node.meta["val"].numel() // TRACED_POINTS for node in calls if _name(node).partition(".")[0].endswith("mm")
    )
    return Graph.parse(json.dumps({"tensors": _laid_out(module), "nodes": nodes, "neurons": max(1, sum(products))}))


def _name(node: torch.fx.Node) -> str:
    if node.target is operator.getitem:
        return "getitem"
    if getattr(node.target, "namespace", None) != "aten":
        raise InputError(f"it uses {node.target}, which is not one of torch's own operations")
    return str(node.target).removeprefix("aten.")


def _keywords(node: torch.fx.Node) -> dict[str, Any]:
    """A tensor that is made from nothing must take the run's type too."""
    is_made = "device" in node.kwargs and node.meta["val"].is_floating_point()
    return {**node.kwargs, "dtype": torch.float32} if is_made else dict(node.kwargs)


def _type_name(kind: Any) -> str:
    return "" if getattr(kind, "is_floating_point", False) else str(kind).removeprefix("torch.")


def _laid_out(module: torch.nn.Module) -> dict[str, Held]:
    """A linear layer's bias is its matrix's last column, as the kernels like it."""
    layers = [each for each in module.modules() if isinstance(each, torch.nn.Linear) and each.bias is not None]
    tensors, held, start = tensors_of(module), dict[int, Held](), 0
    own = set(map(id, tensors.values()))
    for weight, bias in ((layer.weight, layer.bias) for layer in layers):
        pair = {id(weight), id(bias)}
        if pair <= own and not pair & held.keys() and weight.requires_grad == bias.requires_grad:
            rows, columns = weight.shape
            held[id(weight)] = Held((rows, columns), start, (columns + 1, 1), weight.requires_grad, "")
            held[id(bias)] = Held((rows,), start + columns, (columns + 1,), bias.requires_grad, "")
            start += rows * (columns + 1)
    for tensor in (each for each in tensors.values() if id(each) not in held):
        strides = [math.prod(tensor.shape[axis + 1 :]) for axis in range(tensor.ndim)]
        held[id(tensor)] = Held(tuple(tensor.shape), start, strides, tensor.requires_grad, _type_name(tensor.dtype))
        start += tensor.numel()
    return {name: held[id(tensor)] for name, tensor in tensors.items()}
