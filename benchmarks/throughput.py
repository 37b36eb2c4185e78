"""Verdicts an hour through `evo run`, beside KernelBench's own harness. It needs an NVIDIA GPU.

    python -m benchmarks.throughput KERNELBENCH RUNS OUT [OPTION...]

KERNELBENCH and RUNS are as for benchmarks.outside. A loopback model replies with knob variants of the
model-written kernels in kernels/. OUT becomes the new run, and further options go to `evo run`.
"""

import ast
import itertools
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mean

import pandas as pd

from benchmarks import standard
from benchmarks.outside import benchmark_tasks, outside_kernels
from evo.build.cache import cache_folder
from evo.operators.knobs import find_knobs, identify, rewrite
from evo.tasks import read_source
from tests.doubles.llm import LoopbackLlm, fenced

A_TASK = 26
EVALS = 4 * 12 * A_TASK
"""A task near its roofline gets a quarter of a share. Replies past its variants are empty, and not counted."""
STANDARD_SAMPLE = 3
ONLY_THE_REPLIES = (
    *("operators.use=[translate,mutate]", "operators.tune_share=0", "operators.compiler=false"),
    *("operators.lessons=false", "operators.screener=never", "index.model=none"),
)
KERNELS = Path(__file__).with_name("kernels")


def variants(folder):
    """A task's kernels take turns, each with its knobs' values in a seeded order."""
    kernels = []
    for source in map(read_source, sorted(folder.glob("*.py"))):
        knobs = find_knobs(source, ast.parse(source))
        values = list(itertools.islice(itertools.product(*(knob.choices for knob in knobs)), 10_000))
        random.Random(0).shuffle(values)
        kernels.append([rewrite(source, knobs, each) for each in values[:A_TASK]])
    turns = itertools.chain.from_iterable(itertools.zip_longest(*kernels))
    return itertools.islice(filter(None, turns), A_TASK)


def run_search(tasks, out, more):
    replies = {task.stem: variants(KERNELS / task.stem) for task in tasks}

    def answer(request, _):
        task = re.search(r"The task: (\S+)", request["messages"][-1]["content"])[1]
        return fenced(next(replies[task], ""))

    with LoopbackLlm() as llm:
        llm.answer = answer
        options = ["--out", out, "--target", "cuda", "--evals", str(EVALS)]
        options += ["--model", "variants", "--base-url", llm.url]
        options += [f"--set={setting}" for setting in ONLY_THE_REPLIES]
        start = time.monotonic()
        subprocess.run(["evo", "run", *tasks, *options, *more], check=True)
        return time.monotonic() - start


def report(out, wall):
    rows = pd.read_parquet(Path(out, "archive/candidates"))
    rows = rows[~rows.status.isin(["unparsed", "duplicate", "unjudged"])]
    setups = pd.read_parquet(Path(out, "archive/checks")).seconds
    each = (wall - setups.sum()) / len(rows)
    kernels = {identify(row.task, row.source, ast.parse(row.source))[0] for row in rows.itertuples()}
    print(f"{len(rows)} verdicts on {len(kernels)} kernels, at least {rows.task.value_counts().min()} a task")
    print(f"  {rows.status.value_counts().to_dict()}, {rows.confirmed.sum()} timed twice")
    print(f"  {wall:.0f} s in all; set-up {setups.sum():.0f} s (a task: median {setups.median():.1f} s)")
    print(f"  {3600 / each:.0f} verdicts an hour, {each:.2f} s each")
    print(f"  median build {rows.build_seconds.median():.2f} s, judging {rows.judge_seconds.median():.2f} s,")
    print(f"  source to verdict {(rows.build_seconds + rows.judge_seconds).median():.2f} s")
    return each


def time_standard(checkout, runs):
    """Its mean seconds a verdict, cold and prebuilt. The sample's kernels run side by side."""
    passed = [kernel for kernel in outside_kernels(checkout, runs) if kernel.passed]
    sample = random.Random(0).sample(passed, STANDARD_SAMPLE)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as threads:

        def seconds(kernel):
            environment = os.environ | {"TORCH_EXTENSIONS_DIR": f"{folder}/{sample.index(kernel)}"}
            start = time.monotonic()
            found = standard.in_a_new_process(checkout, kernel.task, kernel.file, environment)
            took = time.monotonic() - start
            print(f"  {kernel.task.stem}: {took:.1f} s, {found if isinstance(found, str) else 'passed'}")
            return took

        return mean(threads.map(seconds, sample)), mean(threads.map(seconds, sample))


def main(checkout, runs, out, *more):
    with tempfile.TemporaryDirectory() as cache:
        # Kernels build cold. torch.compile's cache is kept, since set-up is reported apart.
        (compiled := cache_folder() / "compile").mkdir(parents=True, exist_ok=True)
        Path(cache, "compile").symlink_to(compiled)
        os.environ["EVO_CACHE"] = cache
        each = report(out, run_search(benchmark_tasks(Path(checkout)), out, more))
    cold, prebuilt = time_standard(Path(checkout), Path(runs))
    print(
        f"standard harness: {cold:.0f} s cold ({cold / each:.0f}x), {prebuilt:.1f} s prebuilt ({prebuilt / each:.1f}x)"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
