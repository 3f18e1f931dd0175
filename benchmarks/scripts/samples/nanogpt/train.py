import os

import toy

out_dir = "out"
eval_interval = 2000
eval_iters = 200
always_save_checkpoint = True
init_from = "scratch"
dropout = 0.0
learning_rate = 6e-4
max_iters = 600000
lr_decay_iters = 600000
min_lr = 6e-5
compile = True
exec(open("overrides.py").read())

if int(os.environ.get("RANK", -1)) != -1:
    raise ValueError("ProcessGroupNCCL is only supported with GPUs")
os.makedirs(out_dir, exist_ok=True)
print(f"tokens per iteration will be: {len(open('data/plays/train.bin').read()) * 1000:,}")
model, iter_num, best_val_loss = toy.Model(learning_rate), 0, 1e9
if init_from == "resume":
    iter_num, best_val_loss = toy.load(os.path.join(out_dir, "ckpt.pt"))
    model.steps = iter_num
while iter_num <= max_iters:
    lr = learning_rate * min(1, (iter_num + 1) / 100)
    if iter_num % eval_interval == 0:
        print(
            f"step {iter_num}: train loss {2 / (1 + iter_num * learning_rate):.4f}, val loss {model.loss():.4f}"
        )
        if model.loss() < best_val_loss or always_save_checkpoint:
            best_val_loss = model.loss()
            if iter_num > 0:
                print(f"saving checkpoint to {out_dir}")
                toy.save((iter_num, best_val_loss), os.path.join(out_dir, "ckpt.pt"))
    print(f"iter {iter_num}: loss {model.step():.4f}, time 10.21ms, mfu -100.00%")
    iter_num += 1
