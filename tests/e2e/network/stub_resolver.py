"""usage: stub_resolver.py ADDRESS NAME ANSWER [MARKER]

Returns once a DNS server that knows one name is listening in the background.
"""

import os
import socket
import struct
import sys

HEADER_SIZE = 12
TYPE_A = b"\0\1"


def reply(query, name, answer):
    end = query.index(b"\0", HEADER_SIZE) + 1
    known = query[HEADER_SIZE:end] == name
    found = known and query[end : end + 2] == TYPE_A
    header = query[:2] + struct.pack("!5H", 0x8180 if known else 0x8183, 1, found, 0, 0)
    record = struct.pack("!3HIH", 0xC000 | HEADER_SIZE, 1, 1, 60, 4) + socket.inet_aton(answer)
    return header + query[HEADER_SIZE : end + 4] + (record if found else b"")


def main(address, name, answer, *_):
    labels = b"".join(bytes([len(label)]) + label for label in f"{name}.".encode().split(b"."))
    server = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    server.bind((address, 53))
    server.settimeout(600)
    if os.fork() == 0:
        os.closerange(0, 3)
        while True:
            query, client = server.recvfrom(512)
            server.sendto(reply(query, labels, answer), client)


if __name__ == "__main__":
    main(*sys.argv[1:])
