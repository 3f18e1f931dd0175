"""`tune data show`, `pack`, `verify` and `bench`."""

import time
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tuner.cli import options
from tuner.cli.views.meter import meter
from tuner.cli.views.tables import print_table
from tuner.cli.views.text import note, paragraph, print_json, print_lines, printable
from tuner.common.errors import UserError
from tuner.common.wording import count, spell_bytes
from tuner.train import REMARKS
from tuner.train.errors import some_of

if TYPE_CHECKING:
    from tuner.train.data.dataset import Dataset

# Images a second that one H100 can train on at 224 pixels: compiled, in a CUDA graph, on fake data.
H100_RATES = {"resnet50 on an H100": 5800.0, "mobilenetv2 on an H100": 7800.0}
MOST_NAMED = 20

Data = Annotated[str, typer.Argument(metavar="DATA", help="A dataset's folder or archive, or `digits`.")]


def show(data: Data, as_json: options.Json = False) -> None:
    """Say what the trainer finds at a path."""
    dataset = _open(data)
    rows = [
        {"split": name, "kind": dataset.kind, "images": len(split), "classes": len(dataset.classes)}
        | {"size": dataset.native_size}
        for name, split in dataset.splits.items()
    ]
    if as_json:
        print_json(rows)
    else:
        print_table(list(rows[0]), [list(row.values()) for row in rows])
        print_lines(paragraph(f"Classes: {some_of(dataset.classes, MOST_NAMED)}", hang=2))
    if dataset.val_is_test and dataset.train:
        note(f"Note: {REMARKS['validated_on_test']}.")


def pack(
    source: Annotated[str, typer.Argument(metavar="SRC", help="A dataset's folder or archive.")],
    destination: Annotated[Path, typer.Argument(metavar="DST", help="A new folder for the pack.")],
    max_side: Annotated[
        int | None, typer.Option(min=32, help="Shrink the longer side to this; 400 suits training at 224.")
    ] = None,
    quality: Annotated[
        int, typer.Option(min=1, max=100, help="JPEG quality of images that are changed.")
    ] = 90,
    jobs: Annotated[int | None, typer.Option(min=1, help="Threads. Default: the cores, up to 16.")] = None,
    as_json: options.Json = False,
) -> None:
    """Turn a dataset into a few large files that load fast. Repeat it to continue or to mend."""

    folder = destination.expanduser()
    if Path(source).expanduser().resolve() in (folder.resolve(), *folder.resolve().parents):
        what = f"lies within {source}, where it would be taken for data"
        raise UserError(f"{destination}: {what}; put it beside it")
    dataset = _open(source)
    from tuner.train.data import packing

    with meter("Packing", sum(map(len, dataset.splits.values())), "images") as tick:
        packed = packing.pack(dataset, folder, max_side=max_side, quality=quality, threads=jobs, advance=tick)
    _name_broken(packed.broken)
    if as_json:
        print_json([vars(packed) | {"broken": sorted(packed.broken)}])
        return
    images, shards = count(packed.images - len(packed.broken), "image"), count(packed.shards, "shard")
    print(printable(f"Packed {images} into {shards}, {spell_bytes(packed.bytes)}: {destination}"))
    if packed.reused == packed.images:
        print("All were there already. If images have changed under the same names, pack into a new folder.")
    elif packed.reused:
        print(f"{packed.reused:,} were there already.")


def verify(data: Data, as_json: options.Json = False) -> None:
    """Decode every image, and check a pack against its checksums. Exits 1 if any image is broken."""
    dataset = _open(data)
    from tuner.train.data.scanning import broken_images

    total = sum(map(len, dataset.splits.values()))
    with meter("Reading", total, "images") as advance:
        broken = broken_images(dataset, advance)
    if as_json:
        print_json({"file": name, "problem": problem} for name, problem in broken.items())
    else:
        _name_broken(broken)
        print(f"{total - len(broken):,} of {count(total, 'image')} can be read.")
    if broken:
        raise typer.Exit(1)


def bench(
    data: Data,
    model: Annotated[
        str | None, typer.Option(help="Time this model's step here, and size the cores for it.")
    ] = None,
    batch_size: Annotated[int, typer.Option(min=1, help="Images in a batch, on one GPU.")] = 64,
    size: Annotated[
        int | None, typer.Option(min=1, help="Pixels a side. Default: the model's or the data's.")
    ] = None,
    device: Annotated[str, typer.Option(help="auto, cuda or cpu.")] = "auto",
    seconds: Annotated[float, typer.Option(min=0, help="How long to time each row.")] = 3,
    as_json: options.Json = False,
) -> None:
    """Time loading alone, and say how many cores a model needs."""
    from tuner.train.libraries import import_torch
    from tuner.train.models.catalogue import check_model

    if device not in ("auto", "cuda", "cpu"):
        raise UserError(f"--device: cannot be {device!r}; choose from auto, cuda (a GPU) and cpu")
    if model:
        check_model(model)
    dataset = _open(data)
    import_torch()
    from tuner.train.devices import choose_device, device_name
    from tuner.train.models.published import model_input
    from tuner.train.settings import Settings
    from tuner.train.timing import step_rate, survey

    chosen = choose_device(device)
    if size is None:
        size = model_input(Settings(model), dataset.native_size).size if model else dataset.native_size or 224
    models = H100_RATES if size == 224 else {}
    if model:
        models = {model: step_rate(model, batch_size, chosen)}
    rows = list(survey(dataset, models, seconds, size=size, batch_size=batch_size, device=chosen))
    if as_json:
        print_json(rows)
        return
    cells = [(row["pipeline"], row["threads"], f"{row['images_per_second']:,.0f}") for row in rows]
    title = f"Loading alone: {size} pixels, batches of {batch_size}, {device_name(chosen)}"
    print_table(["pipeline", "threads", "images/s"], cells, title=title)
    print()
    for name, rate in models.items():
        print_lines(paragraph(f"{name} takes {rate:,.0f} images/s: {_advice(rows, name)}.", hang=2))
    if not model:
        print("Add --model NAME to size the cores for a model on this machine.")


def _advice(rows: list[dict], model: str) -> str:
    # The last row of a pipeline has the most threads, and so shows best how they get in each other's way.
    needs = {row["pipeline"]: row["cores_needed"][model] for row in rows}
    ways = {"cpu": "decoding on the CPU", "nvjpeg": "with nvJPEG", "resident": "with the data on the device"}
    answers = [f"about {count(cores, 'core')}, {ways[way]}" for way, cores in needs.items() if cores]
    return "; or ".join(answers) or "more than the loader gives, with any number of cores; try a larger batch"


def _open(data: str) -> "Dataset":
    if find_spec("PIL") is None:
        raise UserError("tune data needs Pillow; install it with `pip install pillow`")
    from tuner.train.data.sources import open_dataset

    start, told = time.monotonic(), False

    def tick() -> None:
        nonlocal told
        if not told and time.monotonic() - start > 2:
            note(printable(f"Listing {data} ..."))
            told = True

    dataset = open_dataset(data, tick=tick)
    note(*map(printable, dataset.notes))
    return dataset


def _name_broken(broken: Mapping[str, str]) -> None:
    if broken:
        note(f"{count(len(broken), 'broken image')}, which training will skip:")
    for name in sorted(broken)[:MOST_NAMED]:
        note(printable(f"  {name}: {broken[name]}"))
    if len(broken) > MOST_NAMED:
        note(f"  and {len(broken) - MOST_NAMED:,} more; --json lists them all")
