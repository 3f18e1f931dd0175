import json
import os
import re
import shlex
from contextlib import chdir
from pathlib import Path
from typing import Annotated, Any

from tuner.cli import options
from tuner.cli.options import argument, flag, option
from tuner.cli.views.text import note
from tuner.common.errors import UserError
from tuner.common.files import write_text

IGNORED = "/runs/\n/tune.json\n*.sif\n"


def init(
    folder: Annotated[Path, argument("[FOLDER]", "The project's folder.")] = Path(),
    account: Annotated[str | None, option("NAME", "Save the Slurm account to charge.")] = None,
    image: Annotated[str | None, option("PATH", "Save the image or virtual environment.")] = None,
    data: Annotated[str | None, option("PATH", "Save where the dataset is.")] = None,
    cluster: Annotated[str | None, options.cluster_option("Save the profile to use.")] = None,
    user: Annotated[bool, flag("--user", "Save for all your projects, not just this one.")] = False,
    source: Annotated[
        Path | None, option("FILE", "Only add an entry, from a Weights & Biases sweep file.", "--from")
    ] = None,
    recipes: Annotated[
        bool, flag("--recipes", "Write the image trainer's entries, beside scripts too.")
    ] = False,
) -> None:
    """Start a project, and save what you would always pass.

    On a Slurm that no profile knows, it drafts one.
    Repeat it to change a setting; an empty value, such as --image "", removes one.
    """
    from tuner.cluster.backend import backend_of
    from tuner.cluster.profiles.detection import choose_profile
    from tuner.cluster.profiles.files import profile_files
    from tuner.cluster.profiles.user_settings import PROJECT_FILE, load_settings, read_settings, user_file

    if source:
        if user or any(value is not None for value in (account, image, data, cluster)):
            raise UserError("--from only adds an entry; save the settings with a second `tune init`")
        _import(source, folder.expanduser() / options.DEFAULT_PARAMS)
        return
    given = {"cluster": cluster, "account": account, "image": _absolute(image), "data": _absolute(data)}
    values = {key: value.strip() for key, value in given.items() if value is not None}
    folder, personal = folder.expanduser(), user_file().absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with chdir(folder):
            file = personal if user else PROJECT_FILE
            saved, profile = read_settings(file), choose_profile(cluster)
            script = None if recipes or options.DEFAULT_PARAMS.exists() else own_script()
            is_new = create_project_files(has_recipes=not script)
            before = load_settings()
            is_unknown_site = profile.name == "local" and len(profile_files()["local"]) == 1  # as shipped
            if is_unknown_site and not (cluster or before.cluster):
                profiles = (personal.parent if user else Path("templates")) / "profiles"
                values = _draft(profiles, account or before.account) | values
            elif profile.needs_account and account is None and not before.account:
                values = _only_account() | values
            _save(file, saved, values)
            settings = load_settings()
    except OSError as error:
        raise UserError(f"{error.filename or folder}: {error.strerror}; choose another folder") from None

    print(f"Cluster: {settings.cluster or profile.name}\n\nNext:")
    steps = [] if folder == Path() else [f"cd {shlex.quote(str(folder))}"]
    if profile.needs_account and not (settings.account or profile.account):
        steps.append("tune init --account NAME     # `sshare -U` lists yours")
    if backend_of(profile).has_queue and not settings.image:
        steps.append("tune init --image FILE       # optional; `tune image` builds one")
    if script:
        is_python = script.suffix == ".py"
        start = f"-- python {shlex.quote(str(script))} ..." if is_python else shlex.quote(str(script))
        steps.append(
            f"tune try {start:<19} # {'as you would type it' if is_python else 'or any command, after --'}"
        )
    else:
        steps += ["tune init --data PATH        # where your images are"] * (not settings.data)
        steps += [
            "tune doctor ENTRY            # the entries are in models/parameters.json",
            "tune submit ENTRY",
        ]
    if is_new:
        steps[-1] += "            # smallnet_digits is quick, and needs no data"
    print("\n".join(f"  {step}" for step in steps))


def _import(source: Path, file: Path) -> None:
    from tuner.control.importing import import_sweep

    name, notes = import_sweep(source.expanduser(), file)
    note(*notes)
    print(f"The entry {name} is in {file}.\n\nNext:\n  tune doctor {name}\n  tune submit {name}")


def own_script() -> Path | None:
    """The script in the current folder, or just below it, that is likeliest to start a training."""
    endings = (".sbatch", ".slurm", ".py", ".sh")
    paths = (path for folder in ("", "src/", "scripts/") for path in Path().glob(f"{folder}*"))
    scripts = [path for path in paths if path.suffix in endings]

    def unlikeliness(path: Path) -> tuple[bool, bool, Path]:
        return path.suffix not in endings[:2], not re.search("train|main|fit|run", path.stem), path

    return min(scripts, key=unlikeliness, default=None)


def create_project_files(*, has_recipes: bool) -> bool:
    """Whether it wrote the built-in trainer's entries."""
    from tuner.common.shipped_files import shipped

    example = (shipped("models") / "parameters.json").read_text(encoding="utf-8")
    is_new = has_recipes and _create(Path("models/parameters.json"), example)
    if not os.path.lexists(".gitignore"):
        _create(Path(".gitignore"), IGNORED)
    return is_new


def _absolute(text: str | None) -> str | None:
    """A path that means the same from any folder."""
    if not text or "://" in text:
        return text
    path = Path(text).expanduser()
    if not os.path.lexists(path):
        if text in ("digits", "none") or "$" in text:
            return text
        note(f"{path} does not exist yet; it is saved all the same.")
    return os.path.abspath(path)  # noqa: PTH100 - links keep the names that the user knows


def _create(path: Path, text: str) -> bool:
    if os.path.lexists(path):
        print(f"Kept {path}")
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    write_text(path, text)
    print(f"Created {path}")
    return True


def _save(file: Path, saved: dict[str, str | None], values: dict[str, str]) -> None:
    updated = {key: value for key, value in (saved | values).items() if value != ""}
    if updated != saved:
        file.parent.mkdir(parents=True, exist_ok=True)
        write_text(file.resolve(), json.dumps(updated, indent=2, ensure_ascii=False) + "\n")
        print(f"Saved in {file}:")
        for key, value in values.items():
            print(f"  {key}: {value or '(removed)'}")


def _draft(folder: Path, account: str | None) -> dict[str, str]:
    """Write a profile for this Slurm, and return the settings that go with it."""
    from tuner.cluster.profiles.files import profile_files
    from tuner.cluster.slurm import commands as slurm
    from tuner.cluster.slurm import survey

    try:
        cluster = os.environ.get("SLURM_CLUSTERS", "")
        config = slurm.configuration(cluster)
        member = survey.membership(config.get("ClusterName"), account)
        profile = survey.draft_profile(config, survey.node_kinds(cluster), member)
    except UserError as error:
        note(f"No profile was drafted, so `local` will be used.\n{error}")
        return {}
    name = re.sub(r"[^a-z0-9]+", "-", config.get("ClusterName", "").lower()).strip("-") or "site"
    while name in profile_files() and not (folder / f"{name}.json").exists():
        name += "-draft"
    _create(folder / f"{name}.json", _one_key_a_line(profile))
    print("  It is a draft from what Slurm says; add the site's modules and binds, if it has any.")
    if len(member.accounts) > 1 and not account:
        print(f"  Your accounts: {', '.join(member.accounts)}")
    if member.default_account and not account:
        return {"cluster": name, "account": member.default_account}
    return {"cluster": name}


def _only_account() -> dict[str, str]:
    from tuner.cluster.slurm.survey import membership

    # The Alliance lists def-x as def-x_cpu and def-x_gpu, and wants it without the ending.
    accounts = sorted({re.sub(r"_[cg]pu$", "", name) for name in membership(None).accounts})
    if len(accounts) > 1:
        print(f"Your accounts: {', '.join(accounts)}")
    return {"account": accounts[0]} if len(accounts) == 1 else {}


def _one_key_a_line(profile: dict[str, Any]) -> str:
    lines = {key: json.dumps(value) for key, value in profile.items()}
    if "gpu_types" in profile:
        types = ",\n".join(f'    "{name}": {json.dumps(own)}' for name, own in profile["gpu_types"].items())
        lines["gpu_types"] = "{\n" + types + "\n  }"
    return "{\n" + ",\n".join(f'  "{key}": {text}' for key, text in lines.items()) + "\n}\n"
