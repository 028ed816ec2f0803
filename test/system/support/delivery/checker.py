"""Checks each frame that turns up against the oracles, and reports the rules that were broken."""

from collections import defaultdict
from dataclasses import dataclass, field

from support.delivery.oracle import IP, SOCKET, Arrival, Oracle
from support.delivery.traffic import Frame, marker_in, packed
from support.frames import cm_body, cm_kind, ip_offset, unwrapped


@dataclass
class Sent:
    frame: Frame
    step: int
    oracles: list  # one for each policy that may have been in force
    before_removals: list  # lists of oracles, which have to allow the frame too
    is_owed: bool
    places: set = field(default_factory=set)


class Checker:
    def __init__(self, seed, site, folder):
        self.seed, self.site, self.folder = seed, site, folder
        self.sent = {}  # by the number in the marker
        self.arrivals_checked = 0
        self.own_cm_messages = 0
        self.steps = []
        self.faults = defaultdict(list)

    def check_owed_frames(self):
        if self.site.deployment.mode != "tap":
            assert any(sent.is_owed for sent in self.sent.values()), "no frame had to arrive"
            assert self.own_cm_messages, "the gateway has sent no REJ or DREQ to check"
        for sent in self.sent.values():
            if sent.is_owed and sent.frame.ends[1].port not in sent.places:
                self.fail_frame("rules 2 to 4: a permitted frame arrives", sent,
                                f"never reached {sent.frame.ends[1].port}")

    def check_arrivals(self):
        for place, data in self.site.arrivals[self.arrivals_checked:]:
            arrival = Arrival(place)
            if place != SOCKET:
                tags = tuple(int.from_bytes(data[start:start + 2]) & 0xfff
                             for start in range(14, ip_offset(data) - 2, 4))
                arrival = Arrival(place, tags, data[:6])
            number = marker_in(data)
            if number:
                self.check_marker(self.sent[number], arrival, data)
            elif number is None and place != SOCKET and cm_kind(unwrapped(data)[1]):
                self.check_cm_message(arrival, unwrapped(data)[1])
        self.arrivals_checked = len(self.site.arrivals)

    def check_marker(self, sent, arrival, data):
        frame = sent.frame
        if arrival.place != SOCKET and frame.kind in IP:
            source = ip_offset(data) + (12, 8)[frame.family]
            if not data[source:].startswith(packed(frame.source)):
                return self.check(sent, arrival, "was quoted by ICMP on",
                                  Oracle.objection_to_answer)
        sent.places.add(arrival.place)
        if self.check(sent, arrival, "turned up on", Oracle.objection):
            for oracles in sent.before_removals:
                if all(objections := [oracle.objection_after(frame, arrival, later)
                                      for oracle in oracles for later in sent.oracles]):
                    self.fail_frame(f"rule 3: a removal lets nothing new pass ({objections[0]})",
                                    sent, f"turned up on {arrival.place}")
                    break

    def check_cm_message(self, arrival, data):
        """The gateway's own. It has the ID of the host that it is for, or else cancels a REQ."""
        self.own_cm_messages += 1
        own_id, peer_id = (int.from_bytes(cm_body(data)[start:start + 4]) for start in (0, 4))
        what = f"led to the CM message {cm_kind(data):#x}, in step {len(self.steps)}, on"
        if peer_id:
            self.check(self.sent[peer_id], arrival, what, Oracle.objection_to_answer)
        else:
            self.check(self.sent[own_id], arrival, what, Oracle.objection)

    def check(self, sent, arrival, what, objection):
        objections = [objection(oracle, sent.frame, arrival) for oracle in sent.oracles]
        if all(objections):
            self.fail_frame(objections[-1], sent,
                            f"{what} {arrival.place}, tags {list(arrival.tags)}")
        return not all(objections)

    # The report

    def begin_step(self, step):
        files = {path.name: path.read_text() for path in sorted(self.folder.glob("*.toml"))}
        self.steps.append((step, files))

    def fail_frame(self, rule, sent, what):
        self.faults[rule].append((sent.step, f"{sent.frame}\n  came by {sent.frame.port} and {what}"
                                  f", with other = {sent.oracles[-1].other}"))

    def fail(self, rule, what):
        self.faults[rule].append((len(self.steps), what.strip()))

    def report(self):
        lines = [f"ROCEGATE_FIRST_STORY={self.seed} ROCEGATE_DELIVERY_STORIES=1"]
        for rule, cases in self.faults.items():
            lines.append(f"BROKEN {len(cases)} times: {rule}")
            lines += [f"  step {step}: {what}" for step, what in cases[:2]]
        lines += ["", str(self.site.deployment), ""]
        lines += [f"step {number}: {step}" for number, (step, _) in enumerate(self.steps, 1)]
        first = min((step for cases in self.faults.values() for step, _ in cases),
                    default=len(self.steps))
        for name, text in self.steps[first - 1][1].items() if self.steps else ():
            lines += ["", f"# {name} in step {first}",
                      text.replace("\n", " ").replace(" [[", "\n[[")]
        return "\n".join(lines)
