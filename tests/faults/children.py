"""Other processes: to kill, to restrict, and to keep a crash from ending the test run."""

import multiprocessing
import os
import subprocess
import traceback

from support import LIBRARY, SHELL, connect

NOBODY = 65534
PATIENCE = 300
FORK = multiprocessing.get_context("fork")


class Child:
    """Runs function(*arguments) in a forked process."""

    def __init__(self, function, *arguments):
        self.outcome, sender = FORK.Pipe(duplex=False)
        self.process = FORK.Process(target=report, args=(sender, function, arguments), daemon=True)
        self.process.start()
        sender.close()

    def result(self):
        try:
            assert self.outcome.poll(PATIENCE), "the child hangs"
            failure, value = self.outcome.recv()
        except EOFError:
            self.process.join()
            raise AssertionError(f"the child died with status {self.process.exitcode}") from None
        finally:
            self.stop()
        assert failure is None, failure
        return value

    def kill(self):
        """Sends SIGKILL to a child that must still be at work."""
        if self.outcome.poll():
            raise AssertionError(f"the child ended by itself with {self.result()}")
        self.stop()

    def stop(self):
        self.process.kill()
        self.process.join()
        self.outcome.close()


def report(sender, function, arguments):
    try:
        sender.send((None, function(*arguments)))
    except BaseException:
        sender.send((traceback.format_exc(), None))


def in_child(function, *arguments):
    return Child(function, *arguments).result()


def unprivileged(function, *arguments):
    """Runs in a child that file permissions apply to, which they do not to root."""
    def run():
        # Holds the library in memory, since the other user may not be allowed into the checkout.
        holder = connect()
        if os.geteuid() == 0:
            os.setgroups([])
            os.setgid(NOBODY)
            os.setuid(NOBODY)
        value = function(*arguments)
        holder.close()
        return value

    return in_child(run)


def shell(path, script, check=True):
    done = subprocess.run([SHELL, "-batch", "-bail", "-init", os.devnull,
                           "-cmd", f".load '{LIBRARY}'", str(path)],
                          input=script, capture_output=True, text=True, timeout=PATIENCE)
    if check:
        assert (done.returncode, done.stderr) == (0, "")
    return done
