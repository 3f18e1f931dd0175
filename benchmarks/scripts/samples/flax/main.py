from pathlib import Path

import toy
from absl import app, flags, logging

FLAGS = flags.FLAGS
flags.DEFINE_string("workdir", None, "Where to save.", required=True)
flags.DEFINE_float("learning_rate", 0.1, "Of SGD.")
flags.DEFINE_integer("num_epochs", 10, "Passes over the data.")
flags.DEFINE_list("features", ["32", "64"], "Of each layer.")


def main(_):
    model, top = toy.Model(FLAGS.learning_rate), Path(FLAGS.workdir)
    done = max((int(path.name.split("_")[1]) for path in top.glob("checkpoint_*")), default=0)
    model.steps = toy.load(top / f"checkpoint_{done}" / "state") if done else 0
    for epoch in range(done + 1, FLAGS.num_epochs + 1):
        numbers = epoch, model.epoch(), model.loss(), 100 * model.accuracy()
        logging.info("epoch:% 3d, train_loss: %.4f, test_loss: %.4f, test_accuracy: %.2f", *numbers)
        (top / "tmp").mkdir(parents=True, exist_ok=True)
        toy.save(model.steps, top / "tmp" / "state")
        (top / "tmp").rename(top / f"checkpoint_{epoch}")


app.run(main)
