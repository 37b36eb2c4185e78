"""Where a run's speedups came from, as two Markdown tables.

    python -m benchmarks.gains RUN

Every figure is over the fastest baseline. A later stage shows only a gain that was beyond noise.
"""

import sys
from statistics import geometric_mean

from evo.archive.records import COMPILER
from evo.report.history import replay
from evo.run import Run


def table(heads, rows):
    lines = [heads, ["---"] * len(heads), *rows]
    print("\n".join(f"| {' | '.join(map(str, line))} |" for line in lines), end="\n\n")


def times(speedups):
    return [f"{speedup:.2f}x" if speedup else "failed" for speedup in speedups]


def first_and_best(candidates, crowned):
    first = candidates[0].verdict.speedup or 0
    return [first, max([first, *(c.verdict.speedup for c in candidates if c.attempt.id in crowned)])]


def main(folder):
    run = Run.open(folder)
    ledger = run.ledger()
    history = replay(run.reader(), ledger)
    crowned = {step.id for step in history.steps}
    searched, stages, compiled = [], [], []
    for task_id, standing in ledger.tasks.items():
        made = [each for each in history.candidates.values() if each.attempt.task_id == task_id]
        replies = sorted((c for c in made if c.attempt.id in history.model_of), key=lambda c: c.attempt.id)
        if replies and standing.best:
            best, baselines = standing.best.verdict, standing.check.baseline_ms
            stages.append([*first_and_best(replies, crowned), best.speedup])
            ms = [
                f"{ms:.3g}" if ms else ""
                for ms in (baselines.get("eager"), baselines.get("compile"), best.ms)
            ]
            verified = f"{sum(c.verdict.accepted for c in replies)} of {len(replies)}"
            searched.append([standing.name, *ms, verified, *times(stages[-1])])
        if own := [c for c in made if c.attempt.author == COMPILER]:
            compiled.append([standing.name, len(own) - 1, *times(first_and_best(own, crowned))])
    # With no verified reply, a user keeps the baseline.
    means = [geometric_mean(speedup or 1 for speedup in column) for column in zip(*stages, strict=True)]
    heads = ["eager ms", "compile ms", "winner ms", "replies verified", "first reply", "all replies", "tuned"]
    table(["task", *heads], [*searched, ["geometric mean", "", "", "", "", *times(means)]])
    table(["task", "settings tried", "compiler seed", "tuned"], compiled)


if __name__ == "__main__":
    main(*sys.argv[1:])
