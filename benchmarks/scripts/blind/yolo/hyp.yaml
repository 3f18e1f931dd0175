lr0: 0.01  # initial learning rate
lrf: 0.01  # final learning rate, as a share of lr0
momentum: 0.937
weight_decay: 0.0005
