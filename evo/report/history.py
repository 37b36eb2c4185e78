"""How a run went: its log replayed into curves and accounts."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from evo.archive.ledger import Ledger, Standing
from evo.archive.reader import Reader, all_but
from evo.archive.records import Attempt, Candidate, Judgement, Lineage, Prompt, Reply
from evo.verdict import Status

NO_MODEL = "no model"
_LINEAGE = ("id", "task_id", "task", "language", "operator", "island", "parents")


@dataclass
class Account:
    """What a task, an operator or a model has cost and earned."""

    candidates: int = 0
    verified: int = 0
    records: int = 0
    """Its candidates that became their task's champion."""
    gain: float = 0.0
    """The sum of the logarithms of those steps, so far as they lie above the baseline."""
    tokens: int = 0
    usd: float = 0.0
    seconds: float = 0.0
    """Of building and judging."""


@dataclass(frozen=True)
class Step:
    """A new champion, and what the whole run had used by then."""

    id: str
    task_id: str
    speedup: float
    total: Account


@dataclass
class History:
    candidates: dict[str, Candidate] = field(default_factory=dict)
    """Without their source, in order."""
    total: Account = field(default_factory=Account)
    tasks: dict[str, Account] = field(default_factory=lambda: defaultdict(Account))
    operators: dict[str, Account] = field(default_factory=lambda: defaultdict(Account))
    models: dict[str, Account] = field(default_factory=lambda: defaultdict(Account))
    steps: list[Step] = field(default_factory=list)
    model_of: dict[str, str] = field(default_factory=dict)

    def accounts(self, lineage: Lineage) -> list[Account]:
        model = self.model_of.get(lineage.id, NO_MODEL)
        return [self.total, self.tasks[lineage.task_id], self.operators[lineage.operator], self.models[model]]


def replay(reader: Reader, ledger: Ledger) -> History:
    """Up to the ledger's row, so that a live run's page agrees with itself."""
    history, standings = History(), defaultdict[str, Standing](lambda: Standing(""))
    prompts = {each.id: each for each in reader.records(Prompt, without=all_but(Prompt, *_LINEAGE))}
    for attempt in reader.records(
        Attempt, without=all_but(Attempt, *_LINEAGE, "niche", "origin", "tuned_from")
    ):
        if attempt.seq <= ledger.seq:
            unjudged = Judgement(id=attempt.id, status=Status.UNJUDGED)
            history.candidates[attempt.id] = Candidate(attempt, unjudged)
    for row in _events(reader, ledger.seq):
        known = history.candidates.get(row.id)
        if isinstance(row, Reply) and (lineage := prompts.get(row.id) or (known and known.attempt)):
            history.model_of[row.id] = row.model or "unnamed"
            for account in history.accounts(lineage):
                account.tokens += row.input_tokens + row.output_tokens
                account.usd += row.usd or 0.0
        elif isinstance(row, Judgement) and known:
            _judge(history, known, row)
            if row.speedup and ledger.setup and row.setup == ledger.setup.setup:
                _contend(history, standings[known.attempt.task_id], history.candidates[row.id])
    return history


def _events(reader: Reader, last: int) -> Iterator[Reply | Judgement]:
    replies = (reply for reply in reader.records(Reply, without={"at", "text"}) if not reply.lost)
    verdicts = reader.records(Judgement, without={"at", "notes", "device", "toolchain"})
    rows: Iterator[Reply | Judgement] = iter(heapq.merge(replies, verdicts, key=lambda row: row.seq))
    return (row for row in rows if row.seq <= last)


def _judge(history: History, before: Candidate, verdict: Judgement) -> None:
    """A candidate that is judged again counts once, by its latest verdict."""
    history.candidates[verdict.id] = Candidate(before.attempt, verdict)
    for account in history.accounts(before.attempt):
        account.candidates += (verdict.status != Status.UNJUDGED) - (before.verdict.status != Status.UNJUDGED)
        account.verified += verdict.verified - before.verdict.verified
        account.seconds += verdict.build_seconds + verdict.judge_seconds


def _contend(history: History, standing: Standing, candidate: Candidate) -> None:
    """By the search's own rule, so that each curve ends at the champion in the table."""
    old, new = (
        standing.best.verdict.speedup or 0.0 if standing.best else 0.0,
        candidate.verdict.speedup or 0.0,
    )
    if new > old:
        standing.consider(candidate)
    if standing.best is candidate:
        for account in history.accounts(attempt := candidate.attempt):
            account.records += 1
            account.gain += math.log(max(new, 1) / max(old, 1))
        history.steps.append(Step(attempt.id, attempt.task_id, new, Account(**vars(history.total))))
