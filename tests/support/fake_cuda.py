"""Takes a model as far as it goes without a GPU: traced on fake CUDA tensors, and converted.

A PyTorch that is built without CUDA cannot differentiate such tensors. So the model is exported on
the CPU, CUDA's operators are chosen for its graph, and their gradients are traced on `meta`.
"""

import contextlib
import ctypes
from pathlib import Path
from unittest import mock

import torch
from torch import fx
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree as pytree

from lanewise.ir.graph import Graph
from lanewise.torch.aten.decompositions import decompositions
from lanewise.torch.aten.interpret import example
from lanewise.torch.compile import partition
from lanewise.tracing.trace import Trace, trace

aten = torch.ops.aten
_CUDA = "cuda:0"
_REPLACED = {
    aten._embedding_bag_forward_only.default: aten._embedding_bag.default,
    # Without its CUDA kernel this would dissolve into writes, before any rewrite saw it.
    aten.silu_backward.default: decompositions()[aten.silu_backward.default],
}


@contextlib.contextmanager
def _with_a_device_guard():
    """Indexing asks for CUDA's, which such a build lacks. The CPU's does nothing, and stands in."""
    (library,) = Path(torch.__file__).parent.glob("lib/libc10.*")
    registry = "_ZN3c104impl26device_guard_impl_registryE"
    guards = (ctypes.c_void_p * 2).in_dll(ctypes.CDLL(library), registry)
    cpu, cuda = guards
    guards[1] = cuda or cpu
    try:
        yield
    finally:
        guards[1] = cuda


def _converted(region):
    """A conversion that gives another shape than PyTorch expects on CUDA raises here."""
    fakes, count = example(region.inputs), region._tensor_count
    recording = Trace("a region", Graph(device=str(region.device)))
    trace(recording, lambda: region._record(fakes[:count], fakes[count:]))
    return _converted


def _runner_on(device, module):
    def moved(item):
        return torch.device(device) if isinstance(item, torch.device) else item

    for node in (node for inner in module.modules() for node in inner.graph.nodes):
        node.args, node.kwargs = fx.node.map_aggregate((node.args, node.kwargs), moved)
        node.target = _REPLACED.get(node.target, node.target)
    for inner in module.children():
        inner.recompile()
    return fx.Interpreter(module).run


def _traced_on(device, function, tensors, rewrites=None):
    with FakeTensorMode(allow_non_fake_inputs=True), enable_python_dispatcher():
        fakes = [
            torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device=device) for x in tensors
        ]
        return make_fx(lambda *args: function(*args), rewrites, tracing_mode="fake")(*fakes)


def _with_gradients(module, tensors):
    def step(*args):
        args = [x.detach().requires_grad_(like.requires_grad) for x, like in zip(args, tensors)]
        results = _runner_on("meta", module)(*args)
        losses = [x.square().sum() for x in results if x.requires_grad]
        trained = [x for x in args if x.requires_grad]
        return *results, *torch.autograd.grad(losses, trained, allow_unused=True)

    return _traced_on("meta", step, tensors)


@_with_a_device_guard()
def fallbacks_on_cuda(model, *args, **kwargs):
    """The names of those in the forward pass and, for parameters that need it, the backward."""
    exported = torch.export.export(model, args, kwargs)
    given, known = (
        iter(pytree.tree_leaves((args, kwargs))),
        exported.state_dict | exported.constants,
    )
    tensors = [
        known[x.target] if x.target else next(given) for x in exported.graph_signature.input_specs
    ]
    module = _traced_on(_CUDA, _runner_on(_CUDA, exported.graph_module), tensors)
    if any(x.requires_grad for x in tensors):
        module = _with_gradients(module, tensors)
    pure = torch.func.functionalize(_runner_on(_CUDA, module))
    module = _traced_on(_CUDA, pure, tensors, decompositions())
    module.graph.eliminate_dead_code()
    split = partition._Partition(module.graph, True, set())
    with mock.patch.object(partition.Region, "entry", _converted):
        split.build()
    return sorted(set(split.missing.values()))
