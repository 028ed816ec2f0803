"""The frames of one RC connection, from which tests of the flow analysis make their cases."""

import struct

from support.frames import REP, REQ, RTU, cm_frame, roce
from support.policies import CLIENT, SERVER

WRAP = 2**24
ACK, RNR, SEQUENCE, ACCESS = 0x1f, 0x20, 0x60, 0x62


def send(psn, size=8, opcode=4, qpn=5, source=CLIENT, **options):
    return roce(source, SERVER, qpn, bytes(size), opcode, psn=1 << 31 | psn % WRAP, **options)


def read(psn, length):
    return roce(CLIENT, SERVER, 5, struct.pack(">12xI", length), 12, psn=psn % WRAP)


def ack(psn, syndrome=ACK, qpn=6, opcode=17, size=0):
    header = bytes([syndrome, 0, 0, 0]) * (opcode != 14)
    return roce(SERVER, CLIENT, qpn, header + bytes(size), opcode, psn=psn % WRAP)


def handshake(number, client_qp=6, server_qp=5):
    return [cm_frame(REQ, CLIENT, SERVER, number, qpn=client_qp, service=7),
            cm_frame(REP, SERVER, CLIENT, number, number, qpn=server_qp),
            cm_frame(RTU, CLIENT, SERVER, number, number)]


CNP = roce(SERVER, CLIENT, 6, bytes(16), 0x81)


def row_of(rows, qpn=5):
    [row] = [row for row in rows if row["qpn"] == qpn]
    return row
