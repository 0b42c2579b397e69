"""A slice of `make conformance`: an entry for each kind of conversion."""

import pytest
import torch

from checks import conformance
from lanewise.torch.aten.conversions import conversion_of
from lanewise.torch.aten.decompositions import decompositions

SLICE = {
    "float32": """
        addmm arange as_strided as_strided_scatter cdist cummax diagonal_scatter index_put kthvalue
        masked_scatter nanquantile nn.functional.interpolate.bilinear
        nn.functional.pdist nonzero_static roll scatter_reduce.mean searchsorted topk var_mean
    """,
    "bfloat16": "native_batch_norm nn.functional.layer_norm pow",
    "uint8": "clamp full lt",
    "gradients": "masked_scatter nn.functional.pad.reflect nn.functional.unfold unfold",
    "dynamic": "cat nn.functional.avg_pool2d split",
    "errors": "gather masked_fill",
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("check", SLICE)
def test_entries_match_eager(check):
    entries = conformance.entries()
    limit = None if check == "errors" else 1
    found = {name: conformance.run(entries[name], check, limit) for name in SLICE[check].split()}
    if torch.__version__ < "2.13":
        found.pop("nanquantile", None)  # whose tensor of q those releases cannot trace
    assert {name: result for name, result in found.items() if result[0] != "matches"} == {}


def test_the_core_aten_operators_are_covered():
    """But for those that are random or complex, write in place, or only read metadata."""
    exempt = (
        "_fft",
        "rand",
        "native_dropout.",
        "resize_",
        "atan2.out",
        "_native_batch_norm_legit.d",
    )
    exempt += ("sym_", "_local_scalar_dense", "as_strided", "empty_strided")
    missing = []
    for name in torch._C._dispatch_get_all_op_names():
        packet, _, overload = name.removeprefix("aten::").partition(".")
        if name.startswith("aten::"):
            op = getattr(getattr(torch.ops.aten, packet), overload or "default")
            dissolves = torch._C._dispatch_has_kernel_for_dispatch_key(
                name, "CompositeImplicitAutograd"
            )
            if torch.Tag.core in op.tags and not (
                dissolves or conversion_of(op) or op in decompositions()
            ):
                missing.append(str(op).removeprefix("aten."))
    assert [name for name in missing if not name.startswith(exempt)] == []
