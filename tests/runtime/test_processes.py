"""Forking, spawning, exiting and Ctrl-C. Each runs in a process of its own."""

import os

import pytest

from tests.support import run_python

PRELUDE = """
        import os, signal, threading, time
        import numpy as np
        import lanewise as lw

        lw.set_num_threads(3)
        ones = np.ones(1 << 20, np.int32)
        endless = np.broadcast_to(ones, (1 << 24, 1 << 20))  # takes the best part of an hour
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_fork_while_other_threads_compile_and_run():
    printed = run_python(PRELUDE + """
        def churn():
            for k in range(10**9):
                lw.jit(lambda x: (x * k).sum())(ones)

        threading.Thread(target=churn, daemon=True).start()
        for k in range(6):
            assert lw.sum(ones).item() == 1 << 20
            time.sleep(0.003 * k)
            if (child := os.fork()) == 0:
                signal.alarm(120)
                fresh = lw.jit(lambda x: (x - 100 * k).amax())
                os._exit(lw.sum(ones).item() != 1 << 20 or fresh(ones).item() != 1 - 100 * k)
            print(os.waitpid(child, 0)[1])
    """)  # fmt: skip
    assert printed.split() == ["0"] * 6


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("module", ["ops.scans", "compiler.pipeline", "kernels.scan"])
def test_fork_while_another_thread_imports_a_part(module, tmp_path):
    printed = run_python(f"""
        import os, signal, sys, threading, time
        import lanewise as lw

        importing = threading.Event()

        def dawdle(event, arguments):
            name = getattr(arguments[0], "co_filename", "") if event == "exec" else ""
            if name.endswith("{module.replace(".", "/")}.py"):
                importing.set()
                time.sleep(0.3)

        sys.addaudithook(dawdle)
        threading.Thread(target=lambda: lw.ones(3).cumsum(0)).start()
        importing.wait()
        if (child := os.fork()) == 0:
            signal.alarm(60)
            os._exit(lw.ones(3).cumsum(0).tolist() != [1, 2, 3])
        print(os.waitpid(child, 0)[1])
    """, LANEWISE_CACHE_DIR=str(tmp_path))  # fmt: skip
    assert printed.split() == ["0"]


def test_spawned_workers_take_and_return_tensors():
    printed = run_python(PRELUDE + """
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor

        x = lw.asarray(ones, names=["n"]) + 1
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            y = pool.submit(lw.mul, x, 2).result()
            error = pool.submit(lw.remainder, x, 0).exception()
        print(y.names[0], y.sum().item() >> 20, type(error).__name__)
    """)  # fmt: skip
    assert printed.split() == ["n", "4", "ZeroDivisorError"]


def test_exit_while_threads_compile_and_run():
    printed = run_python(PRELUDE + """
        import atexit

        class SlowTeardown:
            def __del__(self, sleep=time.sleep):
                sleep(0.2)  # long enough for the threads to meet a dying interpreter

        def forever(work):
            started = threading.Event()

            def loop():
                for k in range(10**9):
                    started.set()
                    work(k)

            threading.Thread(target=loop, daemon=True).start()
            started.wait()

        lw.amax(endless[:2], 1), lw.add(ones, 1)
        forever(lambda k: lw.amax(endless, 1))
        forever(lambda k: lw.add(ones, 1))
        forever(lambda k: lw.jit(lambda x: x * k)(ones))
        atexit.register(lambda: print(lw.sum(ones).item()))
        teardown = SlowTeardown()
    """)  # fmt: skip
    assert int(printed) == 1 << 20


@pytest.mark.parametrize("count", [1, 3])
def test_ctrl_c_stops_a_long_kernel_and_writes_nothing(count):
    printed = run_python(PRELUDE + f"""
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        lw.set_num_threads({count})
        endless = endless.reshape(1 << 17, 1 << 7, -1)
        for dim in (2, 0):
            function = lw.jit(lambda x, target: (target.add_(1), x.amax(dim)), strict=True)
            target = np.zeros(2, int)
            function(endless[:2], target)
            # The timer's thread can only run because the kernel has released the GIL.
            threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
            try:
                function(endless, target)
            except KeyboardInterrupt:
                print(*target, lw.sum(ones).item() >> 20)
    """)  # fmt: skip
    assert printed.split() == ["1"] * 6


@pytest.mark.parametrize("fault", ["", "threading.Thread.start = refuse"])
def test_a_first_call_leaves_no_python_thread_behind(fault, tmp_path):
    printed = run_python(f"""
        import os, threading
        os.environ["LANEWISE_CACHE_DIR"] = {str(tmp_path)!r}
        import numpy as np
        import lanewise as lw

        def refuse(thread):
            raise RuntimeError("can't start new thread")

        {fault}
        lw.set_num_threads(2)
        print(lw.sum(np.ones(1 << 20, np.int8)).item(), threading.active_count())
    """)
    assert printed.split() == [str(1 << 20), "1"]
