defaults: [_self_, {data: letters}]
model:
  optimizer: {lr: 0.02, weight_decay: 0.0}
trainer: {min_epochs: 1, max_epochs: 100, seed: 0}
ckpt_path: null
hydra:
  run: {dir: "logs/runs/${now:%Y-%m-%d}_${now:%H-%M-%S}"}
