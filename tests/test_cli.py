import os
import pty
import subprocess
import sys
import termios

import pytest

from shardline.pipeline import options, progress
from tests.helpers import COMMAND, build, make_folder, run, run_process


@pytest.fixture
def place(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_folder(tmp_path / "pets")
    (tmp_path / "empty").mkdir()
    (tmp_path / "empty.txt").touch()
    (tmp_path / "data_batch_1.bin").write_bytes(bytes(5000))
    return tmp_path


@pytest.mark.parametrize("command", ["", *options.COMMANDS])
def test_help_imports_nothing_heavy(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "shardline", *command.split(), "--help"]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert done.stdout.startswith("usage: shardline")
    assert "argparse" in done.stderr
    assert not any(name in done.stderr for name in ("apache_beam", "tensorflow", "numpy"))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("build missing --output out", "missing does not exist"),
        ("build empty --output out", "holds no images"),
        ("build empty.txt --output out", "is empty"),
        ("build pets/*.gif --output out", "Nothing matches"),
        ("build data_batch_1.bin --output out", "5000 bytes"),
        ("build pets pets --output out", "twice"),
        ("build pets", "--output"),
        ("build pets --output out --sise 8", "did you mean --size"),
        ("build pets --output out --projct x", "Unknown option --projct"),
        ("build pets --output out --size big", "N or HxW"),
        ("build pets --output out --workers 0", "--workers"),
        ("build pets --output out --num-shards 0", "--num-shards"),
        ("build pets --output out --max-rejects lots", "--max-rejects"),
        ("build pets --output out --classes nothing.txt", "nothing.txt"),
        ("build pets --output out --stratify", "--split"),
        ("build pets --output out --split a=.5,b=.5 --group-by patient", "'patient' is no column"),
        ("build pets --output pets/cat", "not a shardline dataset"),
        ("build pets --output empty.txt", "is a file"),
        ("build https://localhost/a.zip --output out", "gs://"),
        ("inspect empty", "no dataset"),
        ("biuld", "build"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(place, arguments, words):
    before = sorted(place.rglob("*"))
    done = run(*arguments.split())
    assert (done.code, done.out) == (2, "")
    assert words in done.err and done.err.count("\n") == 1
    assert sorted(place.rglob("*")) == before


def test_a_negative_value_is_not_a_flag():
    _, given = options.parse(["build", "a", "--pixel-range", "-1:1", "--output", "o", "b"])
    assert given == {"sources": ["a", "b"], "pixel_range": "-1:1", "output": "o"}


def test_results_go_to_stdout_and_log_noise_nowhere(place):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("TF_")}
    done = run_process("build", "pets", "--size", 8, "--output", "out", env=environment)
    assert done.code == 0 and done.out.startswith("Wrote out/v000001")
    assert all("records" in line or "Listing" in line for line in done.err.splitlines())


def test_a_terminal_gets_a_bar_with_the_rate_and_time_left(place):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 120))
    command = [*COMMAND, "build", "pets", "--size", "8", "--output", "out"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        with pytest.raises(OSError):  # how a terminal ends
            while True:
                shown += os.read(screen, 4096)
    assert process.returncode == 0
    assert b"\rWriting:" in shown and b"/12 [" in shown and b"records/s" in shown


def test_a_plain_progress_line():
    assert progress.line(250, 1000, 5) == "250 of 1,000 records (25%), 50 a second, 00:15 left"


def test_inspect_shows_counts_classes_schema_and_statistics(place):
    build("pets", "--output", "out")
    text = " ".join(run("inspect", "out").out.split())
    for words in ("train 12 0 1", "24x32x3 uint8", "dog 1 6", "image_raw bytes", "Mean: 0."):
        assert words in text


def test_accented_names_work_in_an_ascii_locale(place):
    make_folder("menu", ["crème", "thé"], each=1)
    environment = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = run_process("build", "menu", "--output", "out", "--json", env=environment)
    assert done.json["classes"] == ["crème", "thé"]


def test_an_output_whose_name_is_not_utf8_is_refused_before_anything_is_written(place):
    output = os.fsdecode(b"caf\xe9")
    done = run("build", "pets", "--output", output)
    assert done.code == 2 and "not UTF-8" in done.err and not os.path.exists(output)
