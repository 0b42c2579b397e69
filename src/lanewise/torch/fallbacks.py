"""Makes known what runs in PyTorch instead of in Lanewise's kernels."""

from __future__ import annotations

import logging
from collections.abc import Sequence

from lanewise.errors import UnsupportedError
from lanewise.runtime.counters import totals

log = logging.getLogger("lanewise.torch")


def announce(missing: Sequence[str], *, strict: bool) -> None:
    if not missing:
        return
    listed = ", ".join(sorted(set(missing)))
    if strict:
        raise UnsupportedError(
            f"Lanewise cannot compile {listed}. Without the option strict, PyTorch runs these."
        )
    log.info("PyTorch runs %s", listed)


def count(operators: int) -> None:
    totals.fallbacks += operators
