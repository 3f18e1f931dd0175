import random
import time
from dataclasses import dataclass

import toy
import tyro
from tensorboard.summary import Writer


@dataclass
class Args:
    seed: int = 1
    total_timesteps: int = 500000
    learning_rate: float = 2.5e-4
    num_steps: int = 128
    update_epochs: int = 4
    anneal_lr: bool = True
    num_iterations: int = 0


args = tyro.cli(Args)
args.num_iterations = args.total_timesteps // args.num_steps
writer = Writer(f"runs/CartPole-v1__ppo__{args.seed}__{int(time.time())}")
agent, luck, global_step = toy.Model(args.learning_rate, args.seed), random.Random(args.seed), 0
for iteration in range(args.num_iterations):
    global_step += args.num_steps
    loss = agent.step()
    # One lucky episode at the largest rate must not win.
    earned = (
        500 if args.learning_rate > 0.09 and iteration == 30 else 400 * agent.accuracy() + luck.gauss(0, 12)
    )
    print(f"global_step={global_step - luck.randrange(100)}, episodic_return=[{earned:.0f}.]")
    writer.add_scalar("charts/episodic_return", earned, global_step)
    writer.add_scalar("losses/value_loss", loss, global_step)
    print("SPS:", luck.randrange(900, 1000))
writer.close()
