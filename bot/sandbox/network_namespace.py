"""A network namespace that outlives one command, so that several sandboxes can join it."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from subprocess import PIPE, STDOUT, Popen

from bot.errors import InputError, ProofbotError
from bot.sandbox.command import NetworkPolicy, SharedNetwork
from bot.sandbox.entry_script import BASH_PATH
lazy from bot.sandbox.port_forwarding import open_port_forwarding

# Only Proofbot's own script runs under these, so they confine nothing. Each sandbox that joins
# creates a nested user namespace, which has no capability over the network.
_CREATOR_ARGUMENTS = ("--unshare-user", "--unshare-net", "--dev-bind", "/", "/")


@contextmanager
def open_network_namespace(bwrap: str, policy: NetworkPolicy) -> Iterator[SharedNetwork]:
    """Yield a namespace whose outbound connections follow `policy`.

    Open file descriptors keep it alive, so it has no process that could outlive Proofbot.
    """
    nsenter = shutil.which("nsenter")
    if nsenter is None:
        raise InputError("`services` need the program `nsenter`. Install util-linux.")
    with ExitStack() as stack:
        forwarding = stack.enter_context(open_port_forwarding(policy))
        script = f"{forwarding.setup_script}\necho $$; read"
        argv = [bwrap, *_CREATOR_ARGUMENTS, BASH_PATH, "--norc", "-c", script]
        user_path, net_path = _hold_namespaces(argv, forwarding.socket_fd, stack)
        join_argv = (nsenter, "--preserve-credentials", f"--user={user_path}", f"--net={net_path}")
        yield SharedNetwork(join_argv, forwarding.env, forwarding.network_denials)


def _hold_namespaces(argv: Sequence[str], socket_fd: int, stack: ExitStack) -> list[str]:
    """Return paths to the user and network namespaces of `argv`, which prints its process id."""
    with Popen(
        argv, env={}, stdin=PIPE, stdout=PIPE, stderr=STDOUT, pass_fds=[socket_fd], text=True
    ) as creator:
        assert creator.stdout
        first_line = creator.stdout.readline().strip()
        if not first_line.isdecimal():
            raise ProofbotError(f"Cannot create a network for the services: {first_line}")
        paths = []
        for kind in ("user", "net"):
            fd = os.open(f"/proc/{first_line}/ns/{kind}", os.O_RDONLY)
            stack.callback(os.close, fd)
            paths.append(f"/proc/{os.getpid()}/fd/{fd}")
        return paths
