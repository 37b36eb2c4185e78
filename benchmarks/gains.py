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
            first, best = replies[0].verdict.speedup or 0, standing.best.verdict
            later = max([first, *(c.verdict.speedup for c in replies if c.attempt.id in crowned)])
            stages.append([first, later, best.speedup])
            ms = [
                f"{each:.3g}"
                for each in (*map(standing.check.baseline_ms.get, ("eager", "compile")), best.ms)
            ]
            verified = f"{sum(c.verdict.accepted for c in replies)} of {len(replies)}"
            searched.append([standing.name, *ms, verified, *times(stages[-1])])
        if own := [c for c in made if c.attempt.author == COMPILER]:
            seed = own[0].verdict.speedup or 0
            tuned = max([seed, *(c.verdict.speedup for c in own if c.attempt.id in crowned)])
            compiled.append([standing.name, len(own) - 1, *times([seed, tuned])])
    # With no verified reply, a user keeps the baseline.
    means = [geometric_mean(speedup or 1 for speedup in column) for column in zip(*stages, strict=True)]
    heads = ["eager ms", "compile ms", "winner ms", "replies verified", "first reply", "all replies", "tuned"]
    table(["task", *heads], [*searched, ["geometric mean", "", "", "", "", *times(means)]])
    table(["task", "settings tried", "compiler seed", "tuned"], compiled)


if __name__ == "__main__":
    main(*sys.argv[1:])
