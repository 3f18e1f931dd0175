from typing import Annotated

import typer

from tuner.cli import options
from tuner.cli.commands.resume import changes_from
from tuner.cli.views.text import note, paragraph, print_json, print_lines
from tuner.common.wording import count


def test(
    out: Annotated[str, options.folder_argument("OUT", "A folder of results.")],
    where: options.Where = None,
    last: options.Last = False,
    judge: options.Judge = None,
    job_options: options.JobOptions = options.NO_JOB_OPTIONS,
    wait: Annotated[bool, typer.Option("--wait/--no-wait", help="Wait for the score.")] = True,
    as_json: options.Json = False,
) -> None:
    """Score the winner once on the test split. Repeating it shows that score again."""
    from tuner.cluster.observing import observe
    from tuner.control import waiting
    from tuner.control.submission.testing import Scoring
    from tuner.report.load.results import describe, varying

    standings = options.Selection(where=where, last=last, judge=judge).load([out])
    best = standings.winner()
    scoring = Scoring.of(best)
    if job_options.data:
        scoring.check_data(job_options.data)
    if scoring.scores() is None:
        if submitted := scoring.start(changes_from(job_options, new_code=False)):
            note(*submitted.notes, f"Job {submitted.job_id} scores the winner on the test split.")
        if not wait:
            note("Repeat this command to see the score.")
            return
        try:
            list(waiting.follow([observe(scoring.folder.out)]))
        except KeyboardInterrupt:
            note("\nStopped waiting. The job goes on; repeat this command to see the score.")
            raise typer.Exit(130) from None
    scores = scoring.scores()
    if scores is None:
        raise scoring.failure()
    if others := scoring.others():
        note(f"The test split has also scored {count(others, 'other checkpoint')} here. Report them all.")
    if as_json:
        chosen = {"run": best.record.run, "config": best.record.config, "metric": best.metric}
        print_json([chosen | {"value": best.value, "other_tests": others} | scores])
        return
    values = describe(best, varying(standings.chosen))
    top1, images = scores["test_top1"], scores["test_count"]
    error = (top1 * (100 - top1) / images) ** 0.5
    name = standings.group_of(best).name
    lines = [
        f"Winner: {name} {values}".strip() + f", chosen by {best.metric} {best.value:.4g}",
        f"Test: top1 {top1:.2f}% (standard error {error:.2f}), top5 {scores['test_top5']:.2f}%, "
        f"loss {scores['test_loss']:.3f}, on {count(images, 'image')}, "
        f"with the weights of epoch {scores['weights_epoch']}",
    ]
    print_lines(wrapped for line in lines for wrapped in paragraph(line, hang=2))
