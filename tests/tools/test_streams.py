"""Output that goes to a full disk, a closed stream or a pipe."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from demitasse.common.files import write_atomically
from demitasse.tools.main import train

FULL = "error: cannot write to standard output: No space left on device\n"


def shell(line, **options):
    command = f'exec "$0" -m demitasse.tools {line}'
    done = subprocess.run(["sh", "-c", command, sys.executable], stderr=subprocess.PIPE, text=True, **options)
    return done.returncode, done.stderr


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("--help >/dev/full", 1, FULL),
        ("--version >/dev/full", 1, FULL),
        ("check --net lenet >/dev/full", 1, FULL),
        ("layers --markdown >/dev/full", 1, FULL),
        ("check --net lenet >&-", 1, "error: cannot write to standard output: Bad file descriptor\n"),
        ("check --net none 2>/dev/full", 1, ""),
        ("check --net none 2>&-", 1, ""),
        ("train --net net.prototxt --max-iter 1 --engine reference >/dev/full 2>&1", 0, ""),
    ],
)
def test_output_that_cannot_be_written(line, status, message):
    assert shell(line) == (status, message)


def test_files_are_written_although_the_output_is_lost():
    assert train(["--net", "net.prototxt", "--max-iter", "1", "--out", "a"]) == 0
    line = "test --net a --confusion c.csv >/dev/full"
    assert shell(line, env=os.environ | {"PYTHONUNBUFFERED": "1"}) == (1, FULL)
    assert Path("c.csv").read_text().startswith("label,")


def test_a_reader_that_has_gone_ends_a_command_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    assert shell("check --net lenet", stdout=writer) == (141, "")
    os.close(writer)


def test_a_pipe_is_written_to_and_not_replaced():
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    write_atomically("pipe", b"rows")
    assert os.read(reader, 9) == b"rows"
    os.close(reader)
    assert Path("pipe").is_fifo()


def test_a_descriptor_is_written_to_even_if_it_leads_to_a_file():
    with open("log", "ab", buffering=0) as file:
        file.write(b"first ")
        write_atomically(f"/dev/fd/{file.fileno()}", b"second")
    assert Path("log").read_bytes() == b"first second"
