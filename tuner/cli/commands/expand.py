from tuner.cli import options
from tuner.cli.views.text import note, print_json


def expand(
    model: options.Model,
    sub_conf: options.SubConf = None,
    params: options.Params = options.DEFAULT_PARAMS,
    overrides: options.Overrides = None,
    as_json: options.Json = False,
) -> None:
    """Check an entry and print its config strings, one a line."""
    from tuner.programs.kinds import load_sweep, program_of
    from tuner.space import grid
    from tuner.space.outline import can_be_listed, outline

    sweep, notes = load_sweep(params, model, sub_conf, options.NO_JOB_OPTIONS.overrides(overrides))
    program = program_of(sweep)
    note(*notes, *outline(sweep))
    points = grid.points(sweep) if can_be_listed(sweep) else ()
    trials = ((*program.trial_name(point), point) for point in points)
    if as_json:
        print_json(
            {"run": run, "config": config, "params": program.identity(point)} for run, config, point in trials
        )
    else:
        for _, config, _ in trials:
            print(config)
