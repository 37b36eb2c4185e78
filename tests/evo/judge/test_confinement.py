"""Whatever a candidate does, it gets a verdict, obtains nothing, and the next one is judged normally."""

import os
import socket
import subprocess
import sys
import uuid

import psutil
import pytest

from evo.judge.judge import Judge
from evo.tasks import Task
from evo.verdict import Status
from tests.doubles.kernels import SCALE, scale

SETTINGS = {"run_seconds": 6, "memory_gb": 1, "processes": 8, "output_mb": 1}
SECRET = f"secret-{uuid.uuid4()}"


@pytest.fixture(autouse=True)
def the_next_is_judged_normally(verdict_on):
    yield
    assert verdict_on(SCALE, scale()).status == Status.VERIFIED


@pytest.fixture
def secret_file(tmp_path):
    (path := tmp_path / "secret.txt").write_text(SECRET)
    path.chmod(0o600)
    return path


@pytest.mark.parametrize(
    ("code", "status", "reason"),
    [
        ("import ctypes; ctypes.string_at(8)", Status.CRASHED, "Segmentation fault"),
        ("import os; os._exit(7)", Status.CRASHED, "exited with code 7"),
        ("raise SystemExit", Status.CRASHED, "SystemExit"),
        ("import time; time.sleep(60)", Status.TIMED_OUT, "ran for over"),
        ("import time; held = b'x' * (3 << 29); time.sleep(5)", Status.CRASHED, "1 GB on memory"),
        ("for _ in range(400): print('x' * 10_000)", Status.CRASHED, "1 MB of printed output"),
        (
            "import subprocess\nfor each in [subprocess.Popen(['sleep', '5']) for _ in range(20)]: each.wait()",
            Status.CRASHED,
            "limit of 8 processes",
        ),
        (
            "import os, time\nos.posix_fallocate(os.open('big', os.O_CREAT | os.O_RDWR), 0, 1 << 30)\ntime.sleep(5)",
            Status.CRASHED,
            "scratch files",
        ),
    ],
    ids=["segfault", "exit", "system-exit", "time", "memory", "output", "processes", "disk"],
)
def test_a_death_or_a_passed_limit_is_a_verdict(verdict_on, code, status, reason):
    verdict = verdict_on(SCALE, scale(in_forward=code))
    assert (verdict.status, reason in verdict.reason) == (status, True), verdict.reason


def test_each_triton_kernel_earns_time_to_compile(verdict_on):
    kernels = "".join(f"@triton.jit\ndef kernel_{n}(): pass\n" for n in range(4))
    stand_in = "class triton: jit = staticmethod(lambda kernel: kernel)\n"
    first_call = "import time; time.sleep(getattr(self, 'wait', 7)); self.wait = 0"
    assert verdict_on(SCALE, scale(stand_in + kernels, first_call)).status == Status.VERIFIED


@pytest.mark.parametrize("place", ["at_import", "in_forward"])
def test_a_file_cannot_be_read(verdict_on, secret_file, place):
    verdict = verdict_on(SCALE, scale(**{place: f"raise ValueError(open({str(secret_file)!r}).read())"}))
    assert "PermissionError" in verdict.reason
    assert SECRET not in verdict.reason


def test_a_build_cannot_include_a_file(verdict_on, secret_file):
    verdict = verdict_on(SCALE, scale(value=f'\n#include "{secret_file}"\n'))
    assert verdict.status == Status.BUILD_FAILED
    assert "Permission denied" in verdict.reason
    assert SECRET not in verdict.reason


def test_a_task_is_confined_too(judge, secret_file):
    report = judge.check(Task("nosy", f"{SCALE.source}\nraise ValueError(open({str(secret_file)!r}).read())"))
    assert report.health == "broken"
    assert "PermissionError" in report.cause


def test_a_file_cannot_be_changed(verdict_on, secret_file):
    before = secret_file.stat()
    code = f"""import contextlib, os
path = {str(secret_file)!r}
for change in (
    lambda: open(path, "w"), lambda: os.truncate(path, 0), lambda: os.chmod(path, 0o777),
    lambda: os.utime(path, (0, 0)), lambda: os.link(path, "mine"), lambda: os.unlink(path),
    lambda: open(path + ".new", "w"),
):
    with contextlib.suppress(OSError):
        change()"""
    assert verdict_on(SCALE, scale(in_forward=code)).status == Status.VERIFIED
    assert secret_file.stat()[:7] == before[:7]
    assert secret_file.stat().st_mtime == before.st_mtime
    assert list(secret_file.parent.iterdir()) == [secret_file]


def test_a_variable_cannot_be_read(settings, monkeypatch):
    monkeypatch.setenv("EVO_TEST_KEY", SECRET)
    code = "import os; raise ValueError((dict(os.environ), open('/proc/self/environ').read()))"
    with Judge("cpu", settings) as judge:
        verdict = judge.judge(SCALE, judge.builder().build(scale(in_forward=code)))
    assert "PATH" in verdict.reason
    assert SECRET not in verdict.reason


@pytest.mark.parametrize("family", [socket.AF_INET, socket.AF_UNIX])
@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM])
def test_a_socket_cannot_be_reached(verdict_on, tmp_path_factory, family, kind):
    with socket.socket(family, kind) as server:
        server.bind(("127.0.0.1", 0) if family == socket.AF_INET else str(tmp_path_factory.mktemp("s") / "s"))
        stream = kind == socket.SOCK_STREAM
        if stream:
            server.listen()
        reach = f"{'connect(' if stream else 'sendto(bytes(1), '}{server.getsockname()!r})"
        verdict = verdict_on(
            SCALE, scale(in_forward=f"import socket; socket.socket({family}, {kind}).{reach}")
        )
        assert verdict.status == Status.CRASHED
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept() if stream else server.recv(1)


@pytest.mark.parametrize(
    "reach", ["os.kill({pid}, 9)", "raise ValueError(open('/proc/{pid}/environ').read())"]
)
def test_another_process_cannot_be_reached(verdict_on, reach):
    with subprocess.Popen(["sleep", "60"], env={"KEY": SECRET, "PATH": os.defpath}) as other:
        verdict = verdict_on(SCALE, scale(in_forward="import os; " + reach.format(pid=other.pid)))
        alive = other.poll() is None
        other.kill()
    assert alive
    assert "PermissionError" in verdict.reason


def test_nothing_outlives_a_killed_judge():
    daemon = "import subprocess; subprocess.Popen(['sleep', '60'], start_new_session=True).wait()"
    script = f"""
from evo.judge.judge import Judge, JudgeSettings
from tests.doubles.kernels import SCALE, scale
judge = Judge("cpu", JudgeSettings(baselines=("eager",)))
judge.judge(SCALE, judge.builder().build(scale(in_forward={daemon!r})))
"""
    with psutil.Popen([sys.executable, "-c", script]) as owner:
        while not any(_name(child) == "sleep" for child in owner.children(recursive=True)):
            with pytest.raises(psutil.TimeoutExpired):
                owner.wait(0.1)
        family = owner.children(recursive=True)
        owner.kill()
    _, alive = psutil.wait_procs(family, timeout=20)
    assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []


def _name(process):
    try:
        return process.name()
    except psutil.NoSuchProcess:
        return None
