"""The harness's own processes and disk. It signals none but its descendants."""

import contextlib
import ctypes
import mmap
import os
import resource
import shutil
import signal
import struct
import subprocess
import sys
import time
import traceback
from pathlib import Path

from ledger.execution.child import processes

ACTIONS = ("I/O error", "no space", "kill", "pause")  # in the order of failing_io.c
_ORDERS = struct.Struct("6i")
_CLONE_NEWNS, _MS_PRIVATE_RECURSIVE = 0x20000, 0x44000
_libc = ctypes.CDLL(None)


def restart_with_failing_io(folder):
    """Returns only where there is no C compiler."""
    library, orders = folder / "failing_io.so", folder / "orders"
    source = Path(__file__).with_name("failing_io.c")
    if shutil.which("cc"):
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
        orders.write_bytes(bytes(_ORDERS.size))
        added = {"LD_PRELOAD": library, "FAULT_ORDERS": orders, "FAULT_ROOT": folder / "disk"}
        os.execve(sys.executable, sys.orig_argv, {**os.environ, **added})


class FailingIo:
    def __init__(self, path):
        with open(path, "r+b") as file:
            self._orders = mmap.mmap(file.fileno(), 0)

    def arm(self, pid, action, at, failures=1):
        self._orders[:] = _ORDERS.pack(0, ACTIONS.index(action), at, failures, 0, 0)
        self._orders[:4] = struct.pack("i", pid)

    def disarm(self):
        """Returns how many calls the process made, and whether the fault struck."""
        self._orders[:4] = bytes(4)
        *_, calls, struck = _ORDERS.unpack(self._orders)
        self._orders[:] = bytes(_ORDERS.size)
        return calls, bool(struck)

    @property
    def struck(self):
        return bool(_ORDERS.unpack(self._orders)[5])


class Disk:
    """A small tmpfs that only we can see, and that goes with us; else a plain folder."""

    def __init__(self, folder, megabytes):
        self.folder = folder
        folder.mkdir()
        self.is_small = bool(megabytes) and not (
            _libc.unshare(_CLONE_NEWNS)
            or _libc.mount(None, b"/", None, _MS_PRIVATE_RECURSIVE, None)
            or _libc.mount(b"tmpfs", bytes(folder), b"tmpfs", 0, b"size=%dm" % megabytes)
        )

    @contextlib.contextmanager
    def full(self, but_for, pids):
        """Without a tmpfs, these processes may not write past so many bytes of any file."""
        if not self.is_small:
            _limit_files(pids, but_for)
            yield
            _limit_files(processes.descendants(), resource.RLIM_INFINITY)
            return
        with open(self.folder / "ballast", "wb", buffering=0) as ballast:
            os.unlink(ballast.name)
            with contextlib.suppress(OSError):
                while ballast.write(bytes(2**18)):
                    pass
            ballast.truncate(max(ballast.tell() - but_for, 0))
            yield

    def close(self):
        if self.is_small:
            _libc.umount2(bytes(self.folder), 2)


def _limit_files(pids, size):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


class Command:
    """`ledger ...` in a fork, which spares the imports. No database may be open meanwhile."""

    def __init__(self, arguments, folder, before=lambda: None):
        self.name, self.code, self.output = arguments[0], None, ""
        self._pipe, output = os.pipe()  # a file would be subject to the faults
        os.set_blocking(self._pipe, False)
        sys.stdout.flush()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                self._become(arguments, folder, before, output)
            except SystemExit as leaving:
                os._exit(leaving.code)
            except BaseException:
                traceback.print_exc()
            os._exit(1)
        os.close(output)

    def _become(self, arguments, folder, before, output):
        from ledger.cli import main

        os.dup2(output, 1)
        os.dup2(output, 2)
        os.closerange(3, 1024)
        sys.stdout, sys.stderr = map(_line_buffered, (1, 2))
        signal.signal(signal.SIGINT, signal.default_int_handler)  # as from a terminal
        os.chdir(folder)
        sys.argv = ["ledger", *map(str, arguments)]
        before()
        main()

    def read(self):
        with contextlib.suppress(BlockingIOError):
            while data := os.read(self._pipe, 2**16):
                self.output += data.decode(errors="replace")

    def close(self):
        self.read()
        os.close(self._pipe)


def _line_buffered(descriptor):
    return os.fdopen(descriptor, "w", buffering=1)


class Family:
    """Every process that we started, however far down: orphans become our children."""

    def __init__(self):
        processes.adopt_orphans()
        self.commands = []

    def start(self, *arguments, **options):
        self.commands.append(Command(arguments, **options))
        return self.commands[-1]

    def reap(self):
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                for command in self.running():
                    if command.pid == ended[0]:
                        command.code = os.waitstatus_to_exitcode(ended[1])
        for command in self.commands:
            command.read()

    def running(self, name=None):
        return [each for each in self.commands if each.code is None and name in (None, each.name)]

    def wait(self, condition, seconds):
        """Whether it came to hold in time."""
        deadline = time.monotonic() + seconds
        while self.reap() or not condition():
            if time.monotonic() > deadline:
                return False
            time.sleep(0.015)
        return True

    def roles(self):
        """Each living descendant's role, by its pid."""
        found = {command.pid: command.name for command in self.running()}
        for pid in processes.descendants():  # parents come first
            with contextlib.suppress(OSError):
                state, parent = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[:2]
                line, above = Path(f"/proc/{pid}/cmdline").read_bytes(), found.get(int(parent))
                if state == "Z" or pid in found:
                    continue
                if above == "warm parent":
                    found[pid] = "cell"
                elif b"execution.child.parent" in line and above == "executor":
                    found[pid] = "warm parent"
                elif b"execution.serving" in line and above != "executor":
                    found[pid] = "executor"
                else:
                    found[pid] = "other"
        return found

    def kill_all(self):
        """At one stroke, so that none can react to another's death."""
        while self.reap() or (pids := processes.descendants()):
            for number in (signal.SIGSTOP, signal.SIGKILL):
                for pid in pids:
                    processes.kill(pid, number)
            time.sleep(0.005)
        self.reap()
