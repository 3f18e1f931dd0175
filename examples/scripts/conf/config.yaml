epochs: 9
resume: null
model:
  bias: true
optim:
  lr: 0.01
  momentum: 0.5
