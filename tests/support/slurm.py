"""A real one-node Slurm cluster on loopback. CPUs and GPUs are only counted, never enforced."""

import contextlib
import getpass
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from support.project import wait_for

from ledger.execution.child.processes import die_with_parent

CPUS = 4
LARGEST_ARRAY = 6
_SEARCH = f"{os.environ['PATH']}:/usr/sbin"
_CONFIG = """\
ClusterName=local
SlurmctldHost={host}({address})
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/munge
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
MaxArraySize={largest}
ReturnToService=2
GresTypes=gpu
NodeName=node1 NodeHostname={host} NodeAddr={address} CPUs={cpus} RealMemory=64000 Gres=gpu:2
PartitionName=usual Nodes=node1 Default=YES
PartitionName=urgent Nodes=node1 PriorityTier=2 Hidden=YES
PartitionName=stopped Nodes=node1 State=DOWN
"""


def unavailable():
    """Why no cluster can be started here, if none can."""
    for program in ("munged", "slurmctld", "slurmd", "sbatch"):
        if not shutil.which(program, path=_SEARCH):
            return f"{program} is not installed"
    # Slurm listens on whatever the host's name resolves to.
    if not socket.gethostbyname(socket.gethostname()).startswith("127."):
        return "the host's name does not resolve to loopback"
    return None


class Cluster:
    def __enter__(self):
        with contextlib.ExitStack() as stack:
            # Not under pytest's folder: a socket's path must be short, and open to all.
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
            self.folder.chmod(0o755)
            self.env = {"SLURM_CONF": str(self.folder / "slurm.conf")}
            self._address = socket.gethostbyname(socket.gethostname())
            self._stack = stack
            self._start()
            stack.callback(self.clear)  # tasks would outlive the daemons
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def run(self, *command, check=True):
        done = subprocess.run(
            list(map(str, command)), env=os.environ | self.env, capture_output=True, text=True
        )
        assert not (check and done.returncode), done.stderr
        return done.stdout

    def queue(self):
        """Each task in the queue, with its reason for waiting."""
        lines = self.run("squeue", "--all", "--array", "--noheader", "--format=%i %r").splitlines()
        return dict(line.split(" ", 1) for line in lines)

    def drain(self):
        wait_for(lambda: not self.queue() or time.sleep(0.2), seconds=120)

    def clear(self):
        if tasks := self.queue():
            self.run("scancel", "--quiet", *tasks, check=False)
            self.drain()

    @contextlib.contextmanager
    def unreachable(self):
        """The variables of a client whose controller is down: nothing listens on its port."""
        with socket.socket() as closed:
            closed.bind((self._address, 0))
            path = self.folder / "unreachable.conf"
            path.write_text(self._config([closed.getsockname()[1]] * 2) + "MessageTimeout=1\n")
            yield {"SLURM_CONF": str(path)}

    def _config(self, ports):
        host = socket.gethostname().partition(".")[0]
        place = {"host": host, "address": self._address, "ports": ports, "folder": self.folder}
        return _CONFIG.format(**place, user=getpass.getuser(), cpus=CPUS, largest=LARGEST_ARRAY)

    def _reserve_port(self):
        """Bound but not listening, so that Slurm can share it and no one else is handed it."""
        holder = self._stack.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((self._address, 0))
        return holder.getsockname()[1]

    def _start(self):
        folder = self.folder
        for name in ("state", "spool"):
            (folder / name).mkdir()
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        (folder / "gres.conf").write_text("Name=gpu File=/dev/null,/dev/zero\n")
        (folder / "slurm.conf").write_text(self._config([self._reserve_port() for _ in range(2)]))
        files = {"socket": "sock", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        places = [f"--{option}={folder}/munge.{suffix}" for option, suffix in files.items()]
        self._daemon("munged", "--foreground", f"--origin={self._address}", *places)
        self._await(lambda: (folder / "munge.pid").exists())
        self._daemon("slurmctld", "-D", "-c")
        self._await(lambda: "Running as primary" in (folder / "log").read_text())
        self._daemon("slurmd", "-D", "-c", "-N", "node1")
        self._await(lambda: "idle\n" in self.run("sinfo", "--format=%t", check=False))

    def _daemon(self, program, *arguments):
        with (self.folder / "log").open("a") as log:
            self._newest = daemon = subprocess.Popen(
                [shutil.which(program, path=_SEARCH), *arguments],
                env=os.environ | self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                preexec_fn=die_with_parent,  # also if the tests are killed
            )
        self._stack.callback(daemon.wait)
        self._stack.callback(daemon.kill)

    def _await(self, condition):
        wait_for(lambda: self._newest.poll() is not None or condition())
        assert self._newest.poll() is None, (self.folder / "log").read_text()
