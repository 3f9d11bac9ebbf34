"""NVIDIA's library, as its reference describes it. Run as a program, it is `muster` on a node with two such cards."""

import ctypes
import sys

NOT_INITIALISED, INVALID, NOT_SUPPORTED, TOO_SMALL, LOST = 1, 2, 3, 7, 15
GIB = 2**30


def card(uuid, minor, percent=0, used=0, **more):
    """By each function's name and its arguments. One that is None is not supported."""
    return {
        "UUID": uuid,
        "MinorNumber": {(): [minor]},
        "UtilizationRates": None if percent is None else {(): [percent, 1]},
        "MemoryInfo": {(): [40 * GIB, 40 * GIB - used, used]},
        "Temperature": {(0,): [61]},
        "TemperatureThreshold": {(0,): [92], (1,): [89]},
        "TotalEccErrors": {(0, 0): [7], (1, 0): [0], (0, 1): [70], (1, 1): [3]},
        **more,
    }


class Nvml:
    """A card that is None has fallen off the bus."""

    def __init__(self, *cards):
        self.cards, self.opened = cards, 0

    def nvmlInit_v2(self):
        self.opened += 1
        return 0

    def nvmlShutdown(self):
        self.opened -= 1
        return 0

    def nvmlDeviceGetCount_v2(self, count):
        count[0] = len(self.cards)
        return 0 if self.opened else NOT_INITIALISED

    def nvmlDeviceGetHandleByIndex_v2(self, index, handle):
        handle[0] = index + 1
        return 0 if self.cards[index] else LOST

    def nvmlDeviceGetUUID(self, handle, text, size):
        text.value = self.cards[handle.value - 1]["UUID"].encode()
        return TOO_SMALL if size < 96 else 0

    def __getattr__(self, function):
        name = function.removeprefix("nvmlDeviceGet")

        def call(handle, *arguments):
            *asked, numbers = arguments
            if (answers := self.cards[handle.value - 1][name]) is None:
                return NOT_SUPPORTED
            values, width = answers[tuple(asked)], 8 if name in ("MemoryInfo", "TotalEccErrors") else 4
            assert ctypes.sizeof(numbers) == width * len(values), f"{function} would write past its buffer"
            numbers[:] = values
            return 0

        return call


if __name__ == "__main__":
    sys.path.insert(0, "/usr/local/bin/muster")
    from muster._cli.main import main

    # The driver's first card has the second device file.
    ctypes.CDLL = lambda name: Nvml(card("GPU-idle", 1), card("GPU-busy", 0, 80, 10 * GIB))
    sys.exit(main(sys.argv[1:], sys.stdout, sys.stderr))
