"""From a profile and a request to the text of a batch script."""

import traceback
from pathlib import Path

import jinja2

from tuner.cluster.profiles.files import template_folders
from tuner.cluster.quoting import directive_option, directive_word, log_pattern, shell_word
from tuner.common.errors import UserError
from tuner.space.schema.quantities import format_time
from tuner.store.profile import JobRequest, Profile

# Slurm looks at time limits every 30 s, and may send the warning up to a minute early.
SHORTEST_WARNED_RUN = 120


def render_script(
    profile: Profile, request: JobRequest, command: list[str], job_name: str, workers: int, log_folder: Path
) -> str:
    job = {"command": command, "job_name": job_name, "workers": workers, "log_folder": log_folder}
    warns = request.time - request.grace_time >= SHORTEST_WARNED_RUN
    return render(profile.template, profile=profile, request=request, warns=warns, env={}, **job)


def render(template: str, **values: object) -> str:
    """Fill in a template. It may be the user's, so its faults are reported with file and line."""
    try:
        return _templates().get_template(template).render(values)
    except jinja2.TemplateNotFound as error:
        places = " or ".join(map(str, template_folders()[:-1]))
        raise UserError(f"There is no template {error.name}; put it in {places}") from None
    except jinja2.TemplateSyntaxError as error:
        raise UserError(f"{error.filename}:{error.lineno}: {error.message}") from None
    except RecursionError:
        raise UserError(f'{template}: it extends itself; name the shipped one as "tune/NAME"') from None
    except jinja2.TemplateError as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if ".j2" in frame.filename]
        where = f"{frames[-1].filename}:{frames[-1].lineno}" if frames else template
        raise UserError(f"{where}: {error}; docs/new-site.md lists what a template can use") from None


def _templates() -> jinja2.Environment:
    folders = template_folders()
    # `tune/NAME` is always ours, so that a user's template can extend the one that it hides.
    ours = jinja2.PrefixLoader({"tune": jinja2.FileSystemLoader(folders[-1])})
    templates = jinja2.Environment(
        loader=jinja2.ChoiceLoader([ours, jinja2.FileSystemLoader(folders, encoding="utf-8-sig")]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {
        "shell": shell_word,
        "directive": directive_word,
        "option": directive_option,
        "log_pattern": log_pattern,
        "time": format_time,
        "memory": lambda mb: f"{mb}M" if mb % 1024 else f"{mb // 1024}G",
    }
    return templates
