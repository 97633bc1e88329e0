"""Help, the version, usage errors, and the terminal."""

import os
import pty
import re

import pytest

from command import call, refused, save_dense, weir


def test_version():
    assert re.fullmatch(r"weir \d+\.\d+\.\d+\n", weir("--version"))


def test_help_names_every_command():
    text = weir("--help")
    assert re.findall(r"^  ([a-z]+) ", text, re.MULTILINE) == [
        "run",
        "compile",
        "test",
        "bench",
        "inspect",
        "diff",
        "debug",
        "cache",
    ]
    assert weir("-h") == weir("help") == text


@pytest.mark.parametrize(
    ("command", "own", "foreign"),
    [
        ("run", "--outputs", "--json"),
        ("compile", "--target", "--inputs"),
        ("test", "--scale-tol", "--profile"),
        ("bench", "--profile", "--rtol"),
        ("inspect", "--stage", "--versus"),
        ("diff", "--versus", "--stage"),
    ],
)
def test_each_command_has_its_own_help(command, own, foreign):
    text = weir(command, "--help")
    assert f"Usage: weir {command} " in text
    assert own in text and "--threads N" in text and foreign not in text
    assert max(map(len, text.splitlines())) <= 100
    assert weir("help", command) == text


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ("", "a command is needed"),
        ("rnu m", 'did you mean "run"'),
        ("benchmark m", 'did you mean "bench"'),
        ("--verison", 'did you mean "--version"'),
        ("run m --thraeds=2", 'did you mean "--threads"'),
        ("run m --output o.npz", 'did you mean "--outputs"'),
        ("run m --json", 'weir run has no option "--json"'),
        ("run", "needs MODEL"),
        ("test", "needs DIR"),
        ("compile m", "-o OUT"),
        ("run m n", '"n" is one too many; tensors follow --inputs'),
        ("compile m n -o o.weir", '"n" is one too many; the output follows -o'),
        ("run m --threads", "needs a value"),
        ("bench m --inputs --json", "--inputs needs a value"),
        ("run m --threads 0", "from 1 to"),
        ("run m --threads -1", "from 1 to"),
        ("run m --threads 2x", '"2x"'),
        ("run m --threads 99999999999999999999", "from 1 to"),
        ("run m --threads 1 --threads 2", "twice"),
        ("run m --dim batch", "NAME=SIZE"),
        ("run m --dim =1", "NAME=SIZE"),
        ("run m --dim batch=-1", "NAME=SIZE"),
        ("run m --dim n=1 --dim n=2", '"n" twice'),
        ("run m --input x.npy", "NAME=FILE"),
        ("run m --outputs y.npy", "writes a .npz file"),
        ("compile m -o m.dll", "writes a .weir, .o, .a or .so file"),
        ("compile m.onnx -o m.onnx", "writes a .weir, .o, .a or .so file"),
        ("test d --rtol nan", "0 or more"),
        ("test d --atol=-1", "0 or more"),
        ("bench m --json=yes", "takes no value"),
        ("bench m --runs 0", "from 1 to"),
    ],
)
def test_bad_usage(arguments, phrase):
    refused(arguments, phrase, "--help", status=2)


def test_flags_go_anywhere_and_two_dashes_end_them():
    save_dense("-odd.onnx")
    text = weir("--threads", "3", "bench", "--runs=2", "--", "-odd.onnx")
    assert re.search(r"threads +3\n", text) and re.search(r"runs +2,", text)


def test_a_full_disk_is_not_success():
    with open("/dev/full", "w") as full:
        refused("--help", "standard output", "No space", stdout=full)


def test_a_closed_pipe_is_not_success():
    reader, writer = os.pipe()
    os.close(reader)
    refused("--version", "standard output", stdout=writer)
    os.close(writer)


def test_progress_shows_on_a_terminal_alone():

    save_dense()
    arguments = "bench", "model.onnx", "--dim", "batch=4096", "--seconds", "0.8"
    assert call(*arguments).stderr == ""

    ours, theirs = pty.openpty()
    result = call(*arguments, stderr=theirs)
    shown = os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
    assert result.returncode == 0 and "\r" not in result.stdout
    assert b"timing" in shown and shown.endswith(b"\r\x1b[K")
