# The paper's settings
optimizer:
  lr: 2.0e-2
training: {epochs: 6, seed: 3}
save_dir: results
