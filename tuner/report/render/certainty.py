"""Sentences on how far a winner can be trusted, for the terminal, the page and exports alike."""

from collections.abc import Sequence

from tuner.common.wording import count, listing, value_format
from tuner.report.standings.group import Group
from tuner.report.standings.standing import Standing
from tuner.report.standings.standings import Contest
from tuner.search.objective import LEVEL
from tuner.search.over import Over

_MOST_NAMED = 8


def certainty(group: Group) -> str:
    """How far the winner can be trusted. The group must have one."""
    winner, *rest = group.ranked
    written = value_format(each.value for each in group.ranked)
    known, doubt = winner.estimate, why_unconfirmed(group, winner)
    if known is None or known.low is None:
        sentences = [] if rest else ["It is the only completed trial."]
        if rest and not winner.is_fresh and not any(each.estimate for each in rest[:1]):
            lead = abs(winner.score - rest[0].score)
            if not (winner.failed_seeds or winner.diverged_seeds):
                sentences = [f"#1 leads #2 by {written(lead)}." if lead else "#1 and #2 are level."]
        if rest and not doubt:
            sentences.append("One run each cannot tell a lead from seed noise.")
    else:
        seeds = count(known.seeds, winner.basis)
        interval = f"{LEVEL:.0%} interval {written(known.low)} to {written(known.high)}"
        sentences = [f"#1 averages {written(known.mean)} on {seeds} ({interval})."]
        if known.low == known.high and winner.basis != "run":
            sentences.append("Every seed gave the same value: does the program use its seed?")
        if tied := [each for each in rest if each.tied]:
            sentences.append(f"Tied with it, within seed noise: {_places(tied, winner)}.")
        if behind := [each for each in rest if each.tied is False]:
            sentences.append(f"Clearly behind: {_places(behind, winner)}.")
        if rest and not tied and not behind:
            sentences.append("No other was repeated enough to compare.")
    if lacking := short_of_runs(winner):
        sentences.append(f"#1 {lacking}.")
    sign = group.objective.sign
    partial = (each for each in rest if each.easy_by and not each.broken_seeds)
    if easy := [each for each in partial if sign * each.value > sign * winner.value >= sign * each.score]:
        sentences.append(f"A better mean only from having had easier runs: {_places(easy, winner)}.")
    if shaky := [each for each in group.ranked if each.diverged_seeds]:
        sentences.append(f"Diverged on some seeds, which the means leave out: {_places(shaky, winner)}.")
    if crashed := [each for each in group.ranked if each.failed_seeds]:
        sentences.append(f"Failed on some seeds, which the means leave out: {_places(crashed, winner)}.")
    return " ".join([f"#1 is not confirmed: {doubt}.", *sentences] if doubt else sentences)


def short_of_runs(standing: Standing) -> str:
    """For a configuration that has not completed all the runs of `search.over`, words that say so."""
    done, wanted = len(standing.completed), len(Over(standing.result.sweep.sweep).runs)
    return f"has had only {done} of its {wanted} runs" if standing.is_raced and done < wanted else ""


def why_unconfirmed(group: Group, standing: Standing) -> str:
    """Why its repeats do not confirm it. Empty for a trial that is confirmed, or was never repeated."""
    if standing.is_confirmed or not standing.was_repeated:
        return ""
    written = value_format(each.value for each in group.ranked)
    counts = {
        "failed": standing.failed_seeds,
        "diverged": standing.diverged_seeds,
        "not finished": standing.open_seeds,
    }
    good = len(standing.seeds) if standing.is_fresh else 0
    reasons = []
    if bad := [f"{number} {what}" for what, number in counts.items() if number]:
        reasons.append(f"of {count(good + sum(counts.values()), 'repeat')}, {listing(bad)}")
    if rival := standing.overtaken_by:
        whose = "the one that completed gave" if good == 1 else "those that completed average"
        ours = whose if bad else "its one repeat gave" if good == 1 else "its repeats average"
        theirs = "" if rival.is_fresh else ", which was not repeated"
        behind = f"behind the {written(rival.score)} of {rival.name_for(standing)}{theirs}"
        reasons.append(f"{ours} {written(standing.score)}, {behind}")
    return "; ".join(reasons) or "it was repeated only once"


def _places(standings: Sequence[Standing], reader: Standing) -> str:
    named = [each.name_for(reader) for each in standings[:_MOST_NAMED]]
    return listing(named + ([f"{len(standings) - _MOST_NAMED} more"] if standings[_MOST_NAMED:] else []))


def against_other_groups(contest: Contest) -> str:
    """How the overall winner stands against the winner of each other group. Empty if there is none."""
    if not contest.ties:
        return ""
    winner = contest.whole.ranked[0]
    sentences = [f"The best of all is #1 of {winner.group} ({winner.result.record.short_id})."]
    for verdict, words in [
        (True, "Tied with it, within seed noise"),
        (False, "Clearly behind"),
        (None, "Not repeated enough to compare"),
    ]:
        if rivals := [each for each, tied in contest.ties.items() if tied is verdict]:
            sentences.append(f"{words}: {_places(rivals, winner)}.")
    return " ".join(sentences)
