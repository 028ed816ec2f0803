"""The policy that most tests use, and its hosts."""

CLIENT, SERVER, RIVAL = "192.0.2.1", "192.0.2.2", "192.0.2.3"
CM = 'qps = "cm"\n'


def policy_text(server="full", client="limited", keys="", top="", ports=None):
    """A client, a server and a rival of the client's, in one partition. `ports` has theirs."""
    bindings = [f'port = "{port}"' for port in ports] if ports else [""] * 3
    members = {"full": [], "limited": ["rival"], "none": []}
    members[server].append("server")
    members[client].append("client")
    return f"""{top}
        [[endpoint]]
        name = "client"
        {bindings[0]}
        addresses = ["{CLIENT}", "198.51.100.1", "2001:db8::1"]
        [[endpoint]]
        name = "server"
        {bindings[1]}
        addresses = ["{SERVER}", "198.51.100.2", "2001:db8::2"]
        [[endpoint]]
        name = "rival"
        {bindings[2]}
        addresses = ["{RIVAL}"]
        [[partition]]
        name = "star"
        pkey = 0x10
        full = {members["full"]}
        limited = {members["limited"]}
        {keys}
        """
