"""Two tenants with the same addresses, each with a VLAN and a VNI."""

from support.frames import REQ, cm_frame, mac_of, tagged, vxlan
from support.policies import CLIENT, RIVAL, SERVER

LEAVES = [("203.0.113.10", "203.0.113.20"), ("2001:db8:f::a", "2001:db8:f::14")]
RED, BLUE = 5000, 6000


def tenant(name, vlan, vni, pkey, keys='qps = "cm"'):
    return f"""
        [[network]]
        name = "{name}"
        vlans = [{vlan}]
        vnis = [{vni}]
        vteps = ["near", "far"]
        [[endpoint]]
        name = "{name}-client"
        network = "{name}"
        addresses = ["{CLIENT}", "{RIVAL}"]
        [[endpoint]]
        name = "{name}-server"
        network = "{name}"
        addresses = ["{SERVER}"]
        [[partition]]
        name = "{name}"
        network = "{name}"
        pkey = {pkey}
        full = ["{name}-server"]
        limited = ["{name}-client"]
        {keys}
        """


UNDERLAY = "".join(f"""
    [[endpoint]]
    name = "{name}"
    addresses = {[ends[side] for ends in LEAVES]}
    port = "{port}"
    mac = "{mac_of(10 + 10 * side).hex(":")}"
    """ for side, (name, port) in enumerate([("near", "left"), ("far", "right")]))
BOTH = UNDERLAY + tenant("red", 100, RED, 1) + tenant("blue", 200, BLUE, 2)
ONLY_BLUE = UNDERLAY + tenant("blue", 200, BLUE, 2)


def on_vlan(vlan):
    return lambda frame, side: tagged(frame, vlan)


def in_vni(vni, leaves=LEAVES[0]):
    return lambda frame, side: vxlan(frame, vni, leaves[side], leaves[1 - side])


def message(kind, side, number=5):
    ends = (CLIENT, SERVER)
    return cm_frame(kind, ends[side], ends[1 - side], number, number * (kind != REQ), qpn=number,
                    service=7174)
