import json

import click
import toy


@click.command()
@click.option("--learning-rate", default=0.001)
@click.option("--hidden", type=int, multiple=True)
@click.option("--augment/--no-augment", default=True)
@click.option("-n", "--num-epochs", default=50)
def main(learning_rate, hidden, augment, num_epochs):
    model = toy.Model(learning_rate)
    for epoch in range(num_epochs):
        row = {"epoch": epoch, "train": {"loss": model.epoch()}, "val": {"loss": model.loss()}}
        with open("log.jsonl", "a") as file:
            print(json.dumps(row), file=file)


main()
