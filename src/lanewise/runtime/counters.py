"""Running totals for the process."""

from dataclasses import asdict, dataclass


@dataclass(slots=True)
class _Totals:
    compiles: int = 0
    cache_hits: int = 0
    launches: int = 0
    fallbacks: int = 0


totals = _Totals()


def counters() -> dict[str, int]:
    """Return what Lanewise has done in this process so far.

    - `compiles`: kernels that were turned into machine code.
    - `cache_hits`: kernels that a new program needed and found in memory or on disk.
    - `launches`: kernels that were run.
    - `fallbacks`: operators that were handed to another library.
    """
    return asdict(totals)
