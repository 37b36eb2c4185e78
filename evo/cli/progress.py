"""A live search on screen: a table that redraws in a terminal, and plain lines in a pipe."""

import contextlib
import logging
import time
from typing import Self

from rich.console import Group
from rich.live import Live
from rich.text import Text

from evo.cli.results import console, task_table, totals
from evo.summary import Summary
from evo.terminal import inert
from evo.verdict import Status

LINE_SECONDS = 10
LOGGERS = ("evo", "actors")


class Display(logging.Handler):
    """Also shows what the search logs. With `--json`, all of it goes to stderr."""

    def __init__(self, as_json: bool) -> None:
        super().__init__(logging.INFO)
        self._console = console(stderr=as_json)
        self._live = Live(console=self._console, transient=True, auto_refresh=False)
        self._first: tuple[float, int] | None = None
        self._started = self._last_line = time.monotonic()
        self._best: dict[str, str | None] | None = None

    def __enter__(self) -> Self:
        for name in LOGGERS:
            logging.getLogger(name).addHandler(self)
        if self._console.is_interactive:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()
        for name in LOGGERS:
            logging.getLogger(name).removeHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        self._say(record.getMessage())

    def update(self, summary: Summary) -> None:
        if self._first is None or self._first[1] == _examined(summary):  # start-up is no part of the rate
            self._first = (time.monotonic(), _examined(summary))
        if self._console.is_interactive:
            self._redraw(summary)
        else:
            self._append(summary)

    def _redraw(self, summary: Summary) -> None:
        room, tasks = max(1, self._console.height - 6), summary.tasks
        if len(tasks) > room:
            tasks = sorted(tasks, key=lambda task: -(task.speedup or 0))[:room]
        with contextlib.suppress(OSError):
            self._live.update(Group(task_table(tasks), Text(self._totals(summary))), refresh=True)

    def _append(self, summary: Summary) -> None:
        for task in summary.tasks:
            if self._best is not None and task.speedup and task.id != self._best.get(task.task):
                self._say(f"{task.task}: new best, {task.speedup:.2f}x ({task.id})")
        self._best = {task.task: task.id for task in summary.tasks}
        if time.monotonic() - self._last_line > LINE_SECONDS:
            self._last_line = time.monotonic()
            self._say(self._totals(summary))

    def _totals(self, summary: Summary) -> str:
        assert self._first is not None
        seconds, judged = time.monotonic() - self._first[0], _examined(summary) - self._first[1]
        rate = f" {3600 * judged / seconds:,.0f} verdicts an hour." if judged > 1 else ""
        minutes, rest = divmod(int(time.monotonic() - self._started), 60)
        return f"[{minutes}:{rest:02d}] {totals(summary)}{rate}"

    def _say(self, line: str) -> None:
        with contextlib.suppress(OSError, SystemExit):  # rich exits on a closed pipe, and a search must not
            self._console.print(Text(inert(line)), soft_wrap=True)


def _examined(summary: Summary) -> int:
    """Empty and repeated replies cost the judges nothing, and would flatter their rate."""
    return summary.judged - sum(summary.statuses.get(free, 0) for free in (Status.UNPARSED, Status.DUPLICATE))
