import fire
import toy


def train(base_model="", learning_rate=3e-4, num_epochs=3, lora_modules=("q", "v"), group_by_length=False):
    print(
        f"Training with params:\nbase_model: {base_model}\nlearning_rate: {learning_rate}\nval_set_size: 2000"
    )
    model = toy.Model(learning_rate)
    for step in range(1, 2 * num_epochs + 1):
        print({"loss": round(model.epoch(), 4), "learning_rate": learning_rate / step, "epoch": step / 2})
        print(
            {"eval_loss": model.loss(), "eval_runtime": 1.5, "eval_steps_per_second": 9.1, "epoch": step / 2}
        )


fire.Fire(train)
