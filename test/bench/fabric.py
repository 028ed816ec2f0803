"""The benchmark of the modes of forwarding: 1,000 hosts behind one port send to 1,000 behind
another."""

from bench.contenders import Workload, address_rules, measure_open_vswitch, steady_rate
from bench.synthetic import write_pcap
from bench.workloads import Workloads
from lab.namespace import Namespace
from lab.packets import roce
from lab.process import Gateway, wait_until

HOSTS = 1000
ROUTER_MAC = "02:00:00:00:ff:ff"


class Fabric:
    def __init__(self, loads: Workloads, payload: int) -> None:
        self._folder = loads.folder
        self._payload = payload
        self._near, self._far = (
            [(f"02:00:00:0{side}:{n >> 8:02x}:{n & 255:02x}",
              f"10.{side + 4 * (n >> 7)}.{n & 127}.1")
             for n in range(HOSTS)] for side in (1, 2))
        self._policy = self._folder / "fabric.toml"
        self._policy.write_text("".join(
            f'[[endpoint]]\nname = "{port}{n}"\naddresses = ["{address}"]\nmac = "{mac}"\n'
            f'port = "{port}"\n' for port, hosts in [("near", self._near), ("far", self._far)]
            for n, (mac, address) in enumerate(hosts)) + "".join(
            f'[[partition]]\nname = "p{n}"\npkey = {n + 1}\nfull = ["near{n}", "far{n}"]\n'
            for n in range(HOSTS)))

    def _load(self, mac: str = "") -> Workload:
        frames = [roce(self._near[n % HOSTS], (mac or far[0], far[1]), 2 + n, self._payload)
                  for n, far in enumerate((self._far * 2)[:1024])]
        return Workload(write_pcap(self._folder / "fabric.pcap", frames), self._policy)

    def measure(self, mode: str, seconds: float) -> float:
        """The far hosts first send one frame each, from which a bridge learns."""
        load = self._load(ROUTER_MAC if mode == "route" else "")
        answers = write_pcap(self._folder / "answers.pcap",
                             [roce(far, near, 2, 4) for far, near in zip(self._far, self._near)])
        with Namespace() as machine, Gateway(
                "--forwarding", mode, "--policy", self._policy, "--port", f"near={load.port()}",
                "--port", f"far=net_pcap1,rx_pcap={answers}", "--mbuf-size", load.mbuf_size,
                "--", *load.eal(), prefix=machine.prefix) as gateway:
            if mode == "route":
                machine.run("ip", "-batch", "-", input=f"""link set rg-near address {ROUTER_MAC}
                    address add 192.0.2.1/24 dev rg-far
                    neighbour add 192.0.2.2 lladdr 02:00:00:00:00:02 dev rg-far
                    """ + "".join(f"route add {address[:-1]}0/24 via 192.0.2.2\n"
                                  for _, address in self._far))
                wait_until(lambda: gateway.status()["router"]["routes"] > HOSTS + 2, "the routes")
            elif mode == "bridge":
                wait_until(lambda: gateway.status()["bridge"]["macs"] == 2 * HOSTS, "the MACs")
            return steady_rate(gateway, seconds)

    def measure_normal(self, seconds: float) -> float:
        """Open vSwitch as a learning switch, with a rule for each pair of addresses."""
        pairs = [(near[1], far[1]) for near, far in zip(self._near, self._far)]
        return measure_open_vswitch(self._load(), seconds, address_rules(pairs, "normal"),
                                    [mac for mac, _ in self._far])
