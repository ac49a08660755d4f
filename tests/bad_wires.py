"""Cables that delay and lose packets, for kernels without netem: python bad_wires.py COUNT SECONDS SHARE

Cable N joins the tap devices plugN and portN, which this makes in its network namespace. It prints a line when they
exist, and relays packets until it is killed.
"""

import fcntl
import os
import random
import select
import struct
import sys
import time
from collections import deque
from contextlib import suppress

TUNSETIFF, IFF_TAP, IFF_NO_PI = 0x400454CA, 0x0002, 0x1000


def make_tap(name):
    tap = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH22x", name.encode(), IFF_TAP | IFF_NO_PI))
    return tap


def relay(other_end, delay, loss):
    travelling = deque()
    while True:
        wait = max(travelling[0][0] - time.monotonic(), 0) if travelling else None
        for tap in select.select(other_end, [], [], wait)[0]:
            packet = os.read(tap, 2048)
            if random.random() >= loss:
                travelling.append((time.monotonic() + delay, other_end[tap], packet))
        while travelling and travelling[0][0] <= time.monotonic():
            with suppress(OSError):  # The device is down.
                os.write(*travelling.popleft()[1:])


if __name__ == "__main__":
    cables = {make_tap(f"plug{index}"): make_tap(f"port{index}") for index in range(int(sys.argv[1]))}
    print("ready", flush=True)
    relay(cables | {port: plug for plug, port in cables.items()}, *map(float, sys.argv[2:]))
