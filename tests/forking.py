"""Real processes of the application that start at once, forked from one that has imported it."""

import multiprocessing
import os
import signal
import sys
import time
from contextlib import contextmanager
from importlib import import_module

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(
    ["whitelight.train", "whitelight.app.training.hydra_job", "torch._dynamo", "sklearn.datasets"]
)


def _main(module, words, environment, cwd, output):
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(cwd)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts without it
    with output.open("ab") as file:
        for descriptor in (1, 2):
            os.dup2(file.fileno(), descriptor)
    multiprocessing.set_start_method("spawn", force=True)
    sys.argv = [module, *map(str, words)]
    import_module(module).main()
    for worker in multiprocessing.active_children():  # joblib ends its own only at a real exit
        worker.terminate()


class Forked:
    """`train.py`, or another entry point, at work in `cwd`, with its output in a file there."""

    def __init__(self, cwd, *words, module="whitelight.train", **environment):
        self.file = cwd / f"output-{time.monotonic_ns()}.txt"
        arguments = module, words, os.environ | environment, cwd, self.file
        self.process = CONTEXT.Process(target=_main, args=arguments)
        self.process.start()
        self.pid = self.process.pid

    @property
    def output(self):
        return self.file.read_text("utf-8")

    def wait(self):
        self.process.join(200)
        if self.process.exitcode is None:
            self.process.kill()
        return self.process.exitcode

    def wait_for(self, condition):
        deadline = time.monotonic() + 200
        while not condition():
            assert self.process.is_alive(), self.output
            assert time.monotonic() < deadline
            time.sleep(0.01)

    @contextmanager
    def then_stopped_by(self, number):
        try:
            yield self
        finally:
            os.kill(self.pid, number)
            self.wait()
