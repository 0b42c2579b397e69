"""What has to be noted of this process as soon as Lanewise is imported."""

import os

# How Dask, joblib and torchrun tell a worker process its share of the cores. Dask also sets it in
# the process that starts a cluster, so it is read now and not at first use.
SHARE = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()

saw_fork = False


def _note_fork() -> None:
    global saw_fork
    saw_fork = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
