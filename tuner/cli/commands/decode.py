import json
from typing import Annotated

from tuner.cli.options import argument


def decode(
    string: Annotated[str, argument("STRING", "A config string, a job name, or a path that holds one.")],
) -> None:
    """Print the values in a config string or job name as JSON."""
    from tuner.space import names

    name = names.name_in_path(string)
    values = names.decode(name)
    run, _, out = names.split_job_name(name)
    print(json.dumps(values if run is None else {"run": run, "out": out} | values))
