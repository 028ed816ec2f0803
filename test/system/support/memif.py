"""A gateway and testpmd on memif ports."""

from contextlib import contextmanager

from lab.process import Gateway


@contextmanager
def gateway_on_memif(policy, folder, *options, ports=1):
    """Yields the gateway, and the --port options that lead to it."""
    vdevs = [f"net_memif{n},id={n},socket={folder}/memif,socket-abstract=no" for n in range(ports)]
    own = [word for vdev in vdevs for word in ("--port", f"{vdev},role=server")]
    with Gateway("--policy", policy, *own, *options) as gateway:
        yield gateway, [word for vdev in vdevs for word in ("--port", vdev)]


def forwarder_command(*vdevs):
    """The command for a testpmd that forwards once it is told to start."""
    return ["stdbuf", "-oL", "dpdk-testpmd", "--no-huge", "-m", 512, "--no-pci", "--no-shconf",
            "--lcores", "(0,1)@0", "--log-level", "pmd.net.memif:info",
            *(f"--vdev={vdev}" for vdev in vdevs),
            "--", "-i", "--no-flush-rx", "--total-num-mbufs", 4096, "--mbuf-size", 10240]
