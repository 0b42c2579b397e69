"""Every use of an interface that PyTorch does not promise to keep."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, BinaryIO, NamedTuple, TypeAlias

import torch
from torch import fx

Compiler = Callable[[fx.GraphModule], Callable[..., Any]]

Overload: TypeAlias = "torch._ops.OpOverload"

_DIVISIBLE = 240

LIBRARY: str = torch._C.__file__  # which links to the OpenMP that eager's operators run on


def is_overload(target: Any) -> bool:
    return isinstance(target, torch._ops.OpOverload)


def has_bodies(target: Any) -> bool:
    """Whether it takes graphs as arguments, as `cond` does."""
    return isinstance(target, torch._ops.HigherOrderOperator)


class Parameter(NamedTuple):
    name: str
    default_value: Any
    kwarg_only: bool
    is_out: bool


@functools.cache
def parameters_of(op: Overload) -> list[Parameter]:
    return [
        Parameter(p.name, p.default_value, p.kwarg_only, p.is_out) for p in op._schema.arguments
    ]


def aten_overloads(name: str) -> list[Overload]:
    """None, if this release lacks the operator."""
    return overloads_of(getattr(torch.ops.aten, name, None))


def has_results(op: Overload) -> bool:
    return bool(op._schema.returns)


def mutates(target: Any) -> bool:
    return is_overload(target) and target._schema.is_mutable


def name_of(target: Any) -> str:
    """What a graph node calls, such as "aten.add.Tensor"."""
    return str(target) if is_overload(target) else getattr(target, "__name__", str(target))


_UNDECLARED_VIEWS = {
    "aten._unsafe_view.default", "aten.unsafe_split.Tensor", "aten.unsafe_split_with_sizes.default",
}  # fmt: skip


def is_view(target: Any) -> bool:
    """Whether an operator only shows its argument's memory in another way."""
    return is_overload(target) and (target.is_view or str(target) in _UNDECLARED_VIEWS)


def allocate(shape: tuple[int, ...], strides: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    return torch.empty_strided(shape, strides, dtype=dtype, device="cpu")


# The same without the dispatcher, in a third of the time.
allocate = getattr(torch._C._dynamo.guards, "_empty_strided_cpu", allocate)


class TwisterState(ctypes.Structure):
    """How the state of a generator on the CPU starts. `left` is one more than its unused words."""

    _fields_ = (
        ("seed", ctypes.c_uint64),
        ("left", ctypes.c_int),
        ("is_seeded", ctypes.c_int),
        ("next", ctypes.c_uint64),
        ("words", ctypes.c_uint64 * 624),
    )


def expression_of(size: Any) -> Any:
    """A hashable form of an int or a SymInt, equal for two that are known to be equal."""
    if not isinstance(size, torch.SymInt):
        return size
    expression = size.node.expr
    return int(expression) if expression.is_number else expression


def example_of(size: Any) -> int:
    """A value that an int or a SymInt can have. Asking adds no guard."""
    expression = expression_of(size)
    if isinstance(expression, int):
        return expression
    if size.node.hint is not None:
        return int(size.node.hint)
    return int(expression.xreplace(dict.fromkeys(expression.free_symbols, 8)))


def typical(size: Any) -> int:
    """For an integer from data: a value that it may have, and that most shapes can be made of."""
    if follows_from_inputs(size):
        return max(example_of(size), 0)
    allowed = size.node.shape_env.bound_sympy(size.node.expr)
    return int(max(min(max(allowed.lower, _DIVISIBLE), allowed.upper), 0))


def is_whole_storage(x: torch.Tensor) -> bool:
    """Whether a fake tensor is known to show all of its storage, in C order."""
    step, facts = 1, [x.storage_offset() == 0]
    for size, stride in zip(reversed(x.shape), reversed(x.stride())):
        facts.append((size == 1) | (stride == step))
        step = step * size
    facts.append(x.untyped_storage().nbytes() == step * x.element_size())
    return all(map(is_known, facts))


def assume(condition: Any) -> None:
    """Tell the tracer a fact about sizes that depend on data."""
    torch._check(condition)


def once_for(x: torch.Tensor, compute: Callable[[torch.Tensor], Any]) -> Any:
    """`compute(x)`, or what that gave earlier in the current trace, whose tensors never change."""
    from torch.fx.experimental.proxy_tensor import get_proxy_mode

    known = vars(get_proxy_mode().tracer).setdefault("lanewise_results", {})
    if (compute, id(x)) not in known:
        known[compute, id(x)] = compute(x), x  # so that its id is not reused
    return known[compute, id(x)][0]


def is_known(condition: Any) -> bool:
    """Whether a condition on sizes holds for all that they may be. Asking adds no guard."""
    from torch.fx.experimental.symbolic_shapes import statically_known_true

    return bool(statically_known_true(condition))


def require(condition: torch.Tensor, message: str) -> None:
    """Make the traced graph raise `RuntimeError` unless a 0-d tensor is true."""
    torch._assert_async(condition, message)


def format_of(x: torch.Tensor) -> torch.memory_format:
    """Channels-last or contiguous, as eager's kernels judge it."""
    from torch._prims_common import suggest_memory_format

    return suggest_memory_format(x)


def decomposition_of(op: Overload) -> Callable[..., Any] | None:
    from torch._decomp import decomposition_table

    found: Callable[..., Any] | None = decomposition_table.get(op)
    return found


def lower_to_aten(
    module: fx.GraphModule,
    inputs: Sequence[Any],
    compiler: Compiler,
    decompositions: Mapping[Overload, Callable[..., Any]],
) -> Callable[..., Any]:
    """Trace a graph of Dynamo's into pure ATen graphs, forward and backward, for `compiler`.

    Writes to inputs stay in them as `copy_` nodes at the end.
    """
    from torch._dynamo.backends.common import aot_autograd
    from torch._functorch.aot_autograd import make_boxed_func
    from torch._functorch.partitioners import min_cut_rematerialization_partition

    def boxed(graph: fx.GraphModule, _: Any) -> Any:
        return make_boxed_func(compiler(graph))

    bare: list[Callable[..., Any]] = []
    is_autocast = torch._C._is_any_autocast_enabled()
    has_modes = is_autocast or is_tracked(*inputs)  # which PyTorch's wrapper would switch off

    def for_inference(graph: fx.GraphModule, _: Any) -> Any:
        function = compiler(graph)
        if not has_modes and _needs_no_wrapper(graph, inputs):
            bare.append(function)
        return make_boxed_func(function)

    compiled: Callable[..., Any] = aot_autograd(
        inference_compiler=for_inference,
        fw_compiler=boxed,
        bw_compiler=boxed,
        partition_fn=min_cut_rematerialization_partition,
        decompositions=dict(decompositions),
        keep_inference_input_mutations=True,
    )(module, inputs)
    return bare[0] if bare else compiled


def _needs_no_wrapper(graph: fx.GraphModule, inputs: Sequence[Any]) -> bool:
    """Whether the ATen graph being compiled takes Dynamo's inputs and only returns new tensors.

    PyTorch's wrappers then have nothing to do, and take longer over it than a small kernel runs.
    """
    from torch._functorch._aot_autograd.descriptors import PlainAOTOutput

    facts = torch._guards.TracingContext.get().fw_metadata
    positions = [*map(position_in_dynamo, graph.graph.find_nodes(op="placeholder"))]
    return (
        positions == [*range(len(inputs))]
        and not any(isinstance(x, list | tuple | dict) for x in inputs)
        and all(type(x) is PlainAOTOutput for x in graph.graph.output_node().meta["desc"])
        and all(x.mutation_type.name == "NOT_MUTATED" for x in facts.input_info)
        and all(x.output_type.name == "non_alias" and not x.dynamic_dims for x in facts.output_info)
        and facts.grad_enabled_mutation is None
    )


def written_inputs(module: fx.GraphModule) -> set[int]:
    """The positions of the inputs whose storage a graph of Dynamo's writes to.

    Every value is asked, because `x.data` counts its writes apart from `x`.
    """
    fakes = {node: node.meta.get("example_value") for node in module.graph.nodes}
    fakes = {n: x for n, x in fakes.items() if torch.is_tensor(x) and torch._C._has_storage(x)}
    storage = torch._C._storage_id
    written = {storage(x) for x in fakes.values() if not x.is_inference() and x._version}
    inputs = enumerate(module.graph.find_nodes(op="placeholder"))
    return {k for k, node in inputs if node in fakes and storage(fakes[node]) in written}


class GraphEnding(NamedTuple):
    reason: str
    stack: list[Any]  # of `traceback.FrameSummary`


def graph_break_of(module: fx.GraphModule) -> GraphEnding | None:
    """Why Dynamo ended a graph before its function's end: the gist, on one line."""
    ending = getattr(module, "compile_subgraph_reason", None)
    if ending is None or not ending.graph_break:
        return None
    kind, _, rest = ending.reason.partition("\n")
    detail = rest.partition("Explanation: ")[2].partition("\n")[0]
    return GraphEnding(detail or kind, ending.user_stack)


def weight_inputs(module: fx.GraphModule, inputs: Sequence[Any]) -> set[int]:
    """The positions of the parameters and buffers among the inputs of a graph of Dynamo's.

    Those made in inference mode are left out, since PyTorch does not count writes to them.
    """
    sources = (
        getattr(n, "_dynamo_source", None) for n in module.graph.find_nodes(op="placeholder")
    )
    return {
        k
        for k, (x, source) in enumerate(zip(inputs, sources))
        if torch.is_tensor(x)
        and not x.is_inference()
        and (isinstance(x, torch.nn.Parameter) or (source and "._buffers[" in source.name))
    }


def position_in_dynamo(placeholder: fx.Node) -> int | None:
    """Which input of Dynamo's graph an input of an ATen graph is, if it is one."""
    from torch._functorch._aot_autograd.descriptors import PlainAOTInput

    description = placeholder.meta.get("desc")
    return description.idx if type(description) is PlainAOTInput else None


def only_saved(graph: fx.Graph) -> set[fx.Node]:
    """The results of a forward graph that nothing but its backward graph will see."""
    output = graph.output_node()
    results = list(zip(output.args[0], output.meta.get("desc", ())))
    shown = {node for node, why in results if not type(why).__name__.startswith("SavedForBackward")}
    return {node for node, _ in results} - shown


def identity_of(x: torch.Tensor) -> tuple[int, int]:
    """Its storage, and its address."""
    return torch._C._storage_id(x), x.data_ptr()


def versions_of(tensors: Sequence[torch.Tensor]) -> tuple[int, ...]:
    """How often PyTorch has seen each written."""
    try:
        return tuple([x._version for x in tensors])
    except RuntimeError:
        return tuple([0 if x.is_inference() else x._version for x in tensors])


def is_wrapper(x: Any) -> bool:
    """Whether it is of a tensor subclass that holds other tensors."""
    return hasattr(x, "__tensor_flatten__")


def has_memory(x: Any) -> bool:
    """Whether it is a tensor whose elements lie at its address."""
    return torch.is_tensor(x) and torch._C._has_storage(x) and not (x.is_meta or is_wrapper(x))


def is_plain(x: torch.Tensor) -> bool:
    """Whether a tensor is ordinary CPU or CUDA memory, and nothing is tracing what it does."""
    return (
        type(x) in (torch.Tensor, torch.nn.Parameter)
        and (x.is_cpu or x.is_cuda)
        and torch._C._has_storage(x)
        and not torch._is_functional_tensor(x)
        and not torch._C._len_torch_dispatch_stack()
    )


def is_tracked(*items: Any) -> bool:
    """Whether autograd, in either mode, has to see what is done with these."""
    if torch.autograd.forward_ad._current_level >= 0:
        return True
    return torch.is_grad_enabled() and any(getattr(x, "requires_grad", False) for x in items)


def below_autograd() -> contextlib.AbstractContextManager[None]:
    """Where a loop or a branch would trace its bodies, to differentiate them, it only runs them."""
    context: contextlib.AbstractContextManager[None] = torch._C._AutoDispatchBelowAutograd()
    return context


def composite_kernel(op: Overload) -> Callable[..., Any]:
    """PyTorch's definition of an operator in terms of others, as a kernel that takes keys."""
    key = torch._C.DispatchKey.CompositeImplicitAutograd
    return lambda keys, *args, **kwargs: op._op_dk(key, *args, **kwargs)


def hide_from_dynamo(function: Callable[..., Any]) -> None:
    """As `torch.compiler.disable`, for what it calls too, but at no cost to a call."""
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))


def forget_kernels(op: Overload) -> None:
    """PyTorch's tracer remembers which kernels an operator has, even after they have changed."""
    op._dispatch_cache.clear()


def unregister(library: Any) -> None:
    library._destroy()


def overloads_of(op: Any) -> list[Overload]:
    """Those of an overload, of a packet of them, or of a `torch.library.custom_op`."""
    if isinstance(op, torch._ops.OpOverloadPacket):
        return [getattr(op, name) for name in op.overloads()]
    op = getattr(op, "_opoverload", op)
    return [op] if is_overload(op) else []


def dissolves(target: Any) -> bool:
    """Whether PyTorch's tracer replaces an operator by others, whatever it is asked."""
    return is_overload(target) and (target._can_decompose() or mutates(target))


def block_of(target: Any, args: Sequence[Any]) -> tuple[Any, fx.Node, Sequence[Any]] | None:
    """For an exported `with` block: the arguments of `autocast` if any, its body and its inputs."""
    place = {"wrap_with_set_grad_enabled": 1, "wrap_with_autocast": 4}.get(name_of(target))
    if place is None:
        return None
    return tuple(args[:place]) if place > 1 else None, args[place], args[place + 1 :]


@contextlib.contextmanager
def lowering(
    module: fx.GraphModule,
    rewrites: Mapping[Overload, Callable[..., Any]],
    is_kept: Callable[[Overload], Any],
) -> Iterator[None]:
    """The state in which `run_decompositions` traces, for `pure_graph`.

    An operator that PyTorch defines by others gets its rewrite, or else stays if `is_kept`.
    """
    from torch._dispatch.python import enable_python_dispatcher
    from torch._export import utils
    from torch._subclasses import FakeTensorMode
    from torch.export._trace import _ignore_backend_decomps
    from torch.export.exported_program import _override_composite_implicit_decomp
    from torch.fx.experimental.symbolic_shapes import ShapeEnv

    composites = {
        op: rewrites.get(op, utils._special_op_to_preserve_cia)
        for op in utils._collect_all_valid_cia_ops()
        if op in rewrites or is_kept(op)
    }
    fakes = utils._detect_fake_mode_from_gm(module) or FakeTensorMode(shape_env=ShapeEnv())
    with (
        fakes,
        fakes.shape_env.ignore_fresh_unbacked_symbols(),
        torch._guards.tracing(torch._guards.TracingContext(fakes)),
        _override_composite_implicit_decomp(composites),
        _ignore_backend_decomps(),
        utils._compiling_state_context(),
        enable_python_dispatcher(),
        torch.no_grad(),
    ):
        yield


@contextlib.contextmanager
def traced_as(stand_ins: Mapping[Overload, Callable[..., Any]]) -> Iterator[None]:
    """Have tracers find the results of operators that are made of others by these functions."""
    from torch._decomp import decomposition_table
    from torch._guards import detect_fake_mode

    key = torch._C.DispatchKey.CompositeImplicitAutograd
    originals = {op: op.py_kernels[key] for op in stand_ins}

    def either(op: Overload, *args: Any) -> Any:
        return (stand_ins if detect_fake_mode(args) else originals)[op](*args)

    def install(kernels: Mapping[Overload, Callable[..., Any]]) -> None:
        for op, kernel in kernels.items():
            op.py_kernels[key] = decomposition_table[op] = kernel
            forget_kernels(op)

    install({op: functools.partial(either, op) for op in stand_ins})
    try:
        yield
    finally:
        install(originals)


def pure_graph(
    function: Callable[..., Any],
    fakes: Sequence[Any],
    rewrites: Mapping[Overload, Callable[..., Any]],
) -> fx.Graph:
    """Trace a function with every write turned into a new value. Those to its inputs are lost."""
    from torch._subclasses.functional_tensor import FunctionalTensorMode, dispatch_functionalize
    from torch.fx.experimental.proxy_tensor import make_fx

    pure = dispatch_functionalize(
        function, FunctionalTensorMode(export=True, _allow_token_discovery=True)
    )
    # The tracer knows a tensor by its identity, and `unsqueeze_` changes one.
    fakes = [x.detach().requires_grad_(x.requires_grad) if torch.is_tensor(x) else x for x in fakes]
    return make_fx(pure, dict(rewrites))(*fakes).graph


def graph_being_traced() -> Any:
    """The one that `pure_graph` will return."""
    from torch.fx.experimental.proxy_tensor import get_proxy_mode

    return get_proxy_mode().tracer.graph


def was_written(x: Any) -> bool:
    """For an argument of the function that `pure_graph` is tracing."""
    return bool(torch.is_tensor(x) and torch._functionalize_has_data_mutation(x.elem))


def follows_from_inputs(size: Any) -> bool:
    """Whether a size depends on no data."""
    from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols

    return not has_free_unbacked_symbols(size)


def as_python(expression: Any) -> str:
    """A size's expression, spelled as guards are."""
    from torch.utils._sympy.printers import PythonPrinter

    return str(PythonPrinter().doprint(expression))


def assumptions_of(exported: torch.export.ExportedProgram) -> tuple[dict[Any, Any], list[str]]:
    """What the export, and any later trace of its graph, assumed of the inputs.

    That is a range for each symbol, and guards such as "L['x'].size()[0] % 2 == 0".
    """
    from torch.export import exported_program as theirs

    module = exported.graph_module
    ranges = theirs._get_updated_range_constraints(module, exported.range_constraints)
    return ranges, [*dict.fromkeys(exported._guards_code + theirs._convert_guards_to_code(module))]


def flattened(tree: Any) -> tuple[list[Any], Callable[[list[Any]], Any]]:
    """The leaves of nested containers in export's order, and a way to put others in their place."""
    from torch.utils import _pytree

    leaves, spec = _pytree.tree_flatten(tree)
    return leaves, spec.unflatten


def load_exported(file: BinaryIO) -> torch.export.ExportedProgram:
    """`torch.export.load` would log the reason for a failure, and raise without it."""
    from torch.export.pt2_archive._package import load_pt2

    return load_pt2(file).exported_programs["model"]


@contextlib.contextmanager
def container_named(name: str) -> Iterator[None]:
    """Let a class that only holds its contents stand in for a container that is not registered."""
    from torch.utils import _pytree

    if name in _pytree.SERIALIZED_TYPE_TO_PYTHON_TYPE:
        yield
        return
    kind = type("Container", (types.SimpleNamespace,), {})
    _pytree._private_register_pytree_node(
        kind,
        lambda held: (held.children, held.context),
        lambda children, context: kind(children=list(children), context=context),
        serialized_type_name=name,
    )
    try:
        yield
    finally:
        _pytree._deregister_pytree_node(kind)
