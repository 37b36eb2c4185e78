import psutil
import pytest

from evo.errors import EvoError, Fault
from evo.judge.judge import Judge
from evo.judge.settings import JudgeSettings
from evo.tasks import Task
from evo.verdict import Status
from tests.doubles.kernels import SCALE, scale, task

SLOW = "import time; time.sleep(0.003)"


def test_a_would_be_champion_is_timed_twice_and_others_once(verdict_on):
    assert verdict_on(SCALE, scale(), best=None).timing.confirmed
    assert not verdict_on(SCALE, scale()).timing.confirmed


def test_the_clock_sees_all_of_forward(verdict_on):
    timing = verdict_on(SCALE, scale(in_forward=SLOW), best=None).timing
    assert timing.ms > 2
    assert timing.speedup == timing.baseline_ms["eager"] / timing.ms


def test_a_wrong_answer_says_where_by_how_much_and_on_what(verdict_on):
    verdict = verdict_on(SCALE, scale(value="(x[i] > 0 ? x[i] : 0) * w[i % columns] + (i % columns == 256)"))
    assert verdict.status == Status.WRONG
    assert "64 of 16,448 elements are out of tolerance, all within [0:64, 256:257]" in verdict.reason
    assert "On signed inputs" in verdict_on(SCALE, scale(value="x[i] * w[i % columns]")).reason


def test_an_error_in_forward_quotes_its_line(verdict_on):
    verdict = verdict_on(SCALE, scale(in_forward="x.no_such_thing()"))
    assert "AttributeError" in verdict.reason
    assert "candidate.py, line 17: x.no_such_thing()" in verdict.reason


def test_a_kernel_must_be_right_on_every_shape(verdict_on):
    shapes = Task("shapes", SCALE.source + "SHAPES = [{'columns': 100}]\n")
    assert verdict_on(shapes, scale()).status == Status.VERIFIED
    verdict = verdict_on(shapes, scale(value="(x[i] > 0 ? x[i] : 0) * w[i % 257 % columns]"))
    assert verdict.status == Status.WRONG
    assert verdict.reason.startswith("With columns=100: ")


def test_inputs_keep_to_the_stated_range(verdict_on):
    positive = Task("positive", SCALE.source + "INPUT_RANGE = (0, 5)\n")
    assert verdict_on(positive, scale(value="x[i] * w[i % columns]")).status == Status.VERIFIED


def test_renamed_weights_pass_only_where_that_is_asked_for(verdict_on):
    renamed = scale().replace("self.weight", "self.gain")
    assert "lacks ['weight[257]'] and adds ['gain[257]']" in verdict_on(SCALE, renamed).reason
    verdict = verdict_on(SCALE, renamed, renaming=True)
    assert verdict.status == Status.VERIFIED
    assert "by order and shape" in verdict.notes[0]
    reshaped = scale().replace("torch.ones(columns)", "torch.ones(1, columns)")
    assert "same seed" in verdict_on(SCALE, reshaped, renaming=True).notes[0]


@pytest.mark.parametrize(
    ("made_up", "health", "cause"),
    [
        (task("x.relu()"), "sound", ""),
        (task("x.softmax(1) * 1e-9"), "sound", ""),
        (task("torch.nn.functional.dropout(x, 0.5)"), "sound", ""),
        (task("x.log()"), "sound", ""),
        (task("x * rest[0] + 1", "[torch.rand(8, 8), 2.5]"), "sound", ""),
        (task("x + named['y']", "{'x': torch.rand(9), 'y': torch.rand(9)}"), "sound", ""),
        (task("(x.argmax(1), x.sum())"), "sound", ""),
        (task("torch.fft.rfft(x)"), "sound", ""),
        (task("x.float() * 2", "[torch.rand(32, 64).to(torch.float8_e4m3fn)]"), "sound", ""),
        (task("x * 3", "[torch.randint(0, 9, (99,))]"), "sound", ""),
        (task("x * 0"), "weak", "always zero"),
        (task("x * 1"), "weak", "copy of its input"),
        (task("torch.ones_like(x)"), "weak", "does not depend on its input"),
        (task("x + next(count)", more="import itertools; count = itertools.count()"), "weak", ""),
        (task("x @ x"), "broken", "task.py, line 6"),
        (task("x", more="import no_such_module"), "broken", "no_such_module"),
        (task("x + 1", more="SHAPES = [{'rows': 3}]"), "broken", "SHAPES names rows"),
        (task("__import__('ctypes').string_at(8)"), "broken", "Segmentation fault"),
    ],
)
def test_a_task_is_checked(judge, made_up, health, cause):
    report = judge.check(made_up, baselines=False)
    assert (report.health, cause in report.cause) == (health, True), report.cause


def test_a_report_describes_the_task(judge):
    report = judge.check(SCALE)
    assert report.signature[:3] == [
        "input x: float32[64, 257]",
        "weight weight: float32[257]",
        "output: float32[64, 257]",
    ]
    assert report.operators == ["relu", "mul"]
    assert set(report.baseline_ms) == {"eager"}


def test_a_distribution_that_the_reference_refuses_is_named_and_skipped(judge):
    loss = task("torch.nn.functional.binary_cross_entropy(x, x.flip(0), reduction='none')")
    report = judge.check(loss)
    assert report.health == "sound"
    assert any("signed" in note and "between 0 and 1" in note for note in report.notes)


def test_nothing_is_verified_on_a_weak_task(verdict_on):
    assert verdict_on(task("x * 0"), scale()).status == Status.UNJUDGED


def test_the_death_of_our_own_processes_is_a_fault_and_heals(settings):
    before = set(psutil.Process().children())
    with Judge("cpu", settings) as judge:
        build = judge.builder().build(scale())
        judge.check(SCALE)
        (server,) = set(psutil.Process().children()) - before
        server.kill()
        with pytest.raises(Fault):
            judge.judge(SCALE, build)
        assert judge.judge(SCALE, build).status == Status.VERIFIED


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_precision_binds_both_sides(precision):
    widened = scale(in_forward="dtype, x, self.weight.data = x.dtype, x.float(), self.weight.float()")
    with Judge("cpu", JudgeSettings(baselines="eager", precision=precision)) as judge:
        right, wide = (
            judge.builder().build(text)
            for text in (widened.replace("return y", "return y.to(dtype)"), widened)
        )
        assert judge.judge(SCALE, right, 1e6).status == Status.VERIFIED
        assert "It returns float32[64, 257]" in judge.judge(SCALE, wide, 1e6).reason


def test_every_baseline_is_reported_and_the_fastest_counts():
    with Judge("cpu", JudgeSettings(), baseline=scale(in_forward=SLOW)) as judge:
        timing = judge.judge(SCALE, judge.builder().build(scale())).timing
    assert set(timing.speedups) == {"eager", "compile", "user"}
    assert timing.speedup == min(timing.speedups.values()) < timing.speedups["user"]


def test_a_wrong_baseline_is_refused(settings):
    with (
        Judge("cpu", settings, baseline=scale(value="0")) as judge,
        pytest.raises(EvoError, match="baseline"),
    ):
        judge.check(SCALE)


def test_only_a_fast_candidate_is_timed_in_long_batches(judge, verdict_on):
    slow = Task("slow", SCALE.source.replace("return x.relu()", f"{SLOW}; return x.relu()"))
    judge.check(slow, baselines=False)
    (bench,) = judge._known[slow.id].benches.values()
    bench.close()
    bench.calibration.batch, bench.calibration.long_batch = 2, 8  # as only a GPU would have them
    counts = "slots.add(x.data_ptr()); assert len(slots) < 8, 'long batch'"
    assert "long batch" in verdict_on(slow, scale("slots = set()", counts), best=None).reason
    assert verdict_on(slow, scale("slots = set()", f"{counts}; {SLOW}; {SLOW}"), best=None).timing.confirmed
    assert verdict_on(slow, scale(), best=None).timing.speedup > 2
