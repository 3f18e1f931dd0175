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
    from tuner.space import grid, names
    from tuner.space.load import load_sweep
    from tuner.space.outline import can_be_listed, outline

    sweep, notes = load_sweep(params, model, sub_conf, overrides or ())
    note(*notes, *outline(sweep))
    points = grid.points(sweep) if can_be_listed(sweep) else ()
    trials = ((*names.trial_name(sweep, point), point) for point in points)
    if as_json:
        print_json(
            {"run": run, "config": config, "params": names.identity(sweep, point)}
            for run, config, point in trials
        )
    else:
        for _, config, _ in trials:
            print(config)
