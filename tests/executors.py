"""An executor for `scheduler=`, through which a test sees each task and can make it fail."""

from concurrent import futures


class Scripted(futures.Executor):
    """Runs tasks at once. Before the task numbered `at`, it calls `act` with that task's future."""

    def __init__(self, at=None, act=None):
        self.at, self.act, self.tasks = at, act, 0

    def submit(self, task, *arguments):
        future, number = futures.Future(), self.tasks
        self.tasks += 1
        if number == self.at:
            self.act(future)
        if not future.done():
            future.set_result(task(*arguments))
        return future


def interrupt(_):
    raise KeyboardInterrupt


def cancel(future):
    future.cancel()
    future.set_running_or_notify_cancel()


def lose_worker(future):
    future.set_exception(futures.BrokenExecutor())


def fill_disk(future):
    future.set_exception(OSError(28, "No space left on device"))
