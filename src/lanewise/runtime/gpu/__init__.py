"""GPUs at run time. All but this module is imported only once a GPU is asked for."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from lanewise.errors import ArgumentError
from lanewise.runtime import recycling

if TYPE_CHECKING:
    from lanewise.runtime.gpu.devices import Device

KINDS = {"opencl": "pyopencl", "cuda": "cuda-bindings"}  # with the package that each needs
OPEN: dict[str, Device] = {}


def canonical(device: Any) -> str:
    """A device's one name, in which the first of a kind has no number. A GPU is opened."""
    kind, colon, digits = str(device).partition(":")  # so that a torch.device serves too
    number = 0 if not colon else int(digits) if digits.isdecimal() and len(digits) < 5 else -1
    if kind == "cpu" and number == 0:
        return kind
    if kind not in KINDS or number < 0:
        raise ArgumentError(
            f"there is no device {device!r}; use 'cpu', 'opencl' or 'cuda', "
            "and for a second GPU 'opencl:1' or 'cuda:1'"
        )
    return get(f"{kind}:{number}" if number else kind).name


def get(name: str) -> Device:
    """The GPU that has this canonical name."""
    from lanewise.runtime.gpu import devices

    return devices.get(name)


def synchronize() -> None:
    """Wait until the GPUs have done all that they were given. Only timing needs this."""
    for device in list(OPEN.values()):
        device.finish()


def empty_cache() -> None:
    """Give back the memory that no tensor uses, on the host and on GPUs, for others to take."""
    from lanewise.runtime import spare_blocks

    recycling.release()
    spare_blocks.release()
    for device in list(OPEN.values()):
        with device.using():
            device.pool.release()
