from types import SimpleNamespace

from evo.cli import progress
from evo.summary import Summary


def summary(**statuses):
    counts = {"judged": sum(statuses.values()), "verified": statuses.get("verified", 0), "statuses": statuses}
    spend = dict.fromkeys(("replies", "unanswered", "tokens", "usd", "lost_calls", "lost_usd"), 0)
    return Summary("run", running=True, target="cpu", device=None, tasks=[], **counts, **spend)


def test_the_rate_leaves_out_empty_and_repeated_replies(monkeypatch, capsys):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(progress, "time", clock)
    with progress.Display(as_json=False) as display:
        display.update(summary())
        clock.monotonic = lambda: 60
        display.update(summary(verified=8, wrong=2, unparsed=500, duplicate=40))

    assert capsys.readouterr().out.endswith(". 600 verdicts an hour.\n")
