"""Seeded damage to files, to show that a reader gives a result or a DemitasseError whatever it is fed."""

import os
import random
import re
import signal

from demitasse.common.errors import DemitasseError

LONG = os.environ.get("DEMITASSE_TEST_LONG") == "1"
HANG_SECONDS = 10  # Of processor time, so that a busy machine does not matter.

_TOKEN = re.compile(r'"[^"\n]*"|[\w.+-]+|\s+|.', re.DOTALL)
_FIELD = re.compile(r"\w+\s*(?::\s*(?:\"[^\"\n]*\"|[\w.+-]+)|\{[^{}]*\})")
_NUMBERS = (
    *("0", "1", "2", "3", "4", "5", "7", "16", "17", "-1", "-2", "-5", "1000", "65536", "2147483647", "-2147483648"),
    *("4294967295", "9223372036854775807", "0.5", "-0.5", "1e-45", "1e38", "1e999", "nan", "inf", "-inf"),
)
_JUNK = (*"{}<>[]:,;\"'#\\\n\r\t\0\x1b\ufeff“é", '""', "true", "false", "0x", "[]", "{}", "a" * 300)
_WORDS = (b"\0", b"\1", b"\x7f", b"\x80", b"\xff", b"\0" * 4, b"\xff" * 4, b"\xff\xff\xff\x7f", b"\x7f\xff\xff\xff")


def mutate_text(text, rng):
    """A few changes. Most keep the syntax whole, so that the input gets past the parser."""
    for _ in range(rng.choice((1, 1, 1, 2, 3, 6))):
        text = rng.choices((_change_value, _move_field, _break_syntax), (6, 3, 1))[0](text, rng)
    return text


def mutate_bytes(content, rng):
    """A few bits flipped, or bytes replaced, removed, repeated or cut off. Headers get half of the damage."""
    data = bytearray(content)
    for _ in range(rng.choice((1, 1, 2, 4))):
        start = rng.randrange(min(len(data), rng.choice((64, len(data)))) or 1)
        stop = start + rng.choice((1, 2, 4, 16))
        match rng.randrange(6):
            case 0 | 1:
                data[start : start + 1] = bytes(byte ^ 1 << rng.randrange(8) for byte in data[start : start + 1])
            case 2:
                word = rng.choice(_WORDS)
                data[start : start + len(word)] = word
            case 3:
                data[start:stop] = rng.randbytes(rng.choice((0, stop - start)))
            case 4:
                data[start:start] = data[start:stop]
            case 5:
                del data[start:]
    return bytes(data)


def fuzz(read, seeds, count, seed=0):
    """Call `read` on `count` mutations of the seeds, which are str or bytes. Return how many it accepted."""
    accepted = 0
    previous = signal.signal(signal.SIGVTALRM, _hang)
    try:
        for index in range(count):
            rng = random.Random(f"{seed}/{index}")
            original = seeds[index % len(seeds)]
            mutant = (mutate_text if isinstance(original, str) else mutate_bytes)(original, rng)
            signal.setitimer(signal.ITIMER_VIRTUAL, HANG_SECONDS)
            try:
                read(mutant)
                accepted += 1
            except DemitasseError:
                pass
            except Exception as error:
                raise AssertionError(f"input {index} of seed {seed} raised {error!r}: {mutant[:3000]!r}") from error
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    return accepted


def _hang(number, frame):
    raise RuntimeError(f"no answer within {HANG_SECONDS} s")


def _change_value(text, rng):
    """A number becomes an awkward one, and a string or a name another of its kind from the same text."""
    tokens = _TOKEN.findall(text)
    kinds = [r"-?\d.*", r"-?\d.*", r"-?\d.*", r'".*"', r'".*"', r"[A-Z_]+|true|false", r"[a-z_]+"]
    kind = rng.choice(kinds)
    if places := [index for index, token in enumerate(tokens) if re.fullmatch(kind, token)]:
        tokens[rng.choice(places)] = rng.choice(_NUMBERS) if kind == kinds[0] else tokens[rng.choice(places)]
    return "".join(tokens)


def _move_field(text, rng):
    """A field or an innermost block is removed, repeated or copied elsewhere."""
    if not (fields := list(_FIELD.finditer(text))):
        return text
    field = rng.choice(fields)
    new = rng.choice(("", "", f"{field[0]} {field[0]}", f"{field[0]} {rng.choice(fields)[0]}"))
    return text[: field.start()] + new + text[field.end() :]


def _break_syntax(text, rng):
    start = rng.randrange(len(text) or 1)
    return text[:start] + rng.choice(_JUNK) + text[start + rng.choice((0, 1, 10, len(text))) :]
