out_dir = "out-small"
eval_interval = 10
always_save_checkpoint = False
learning_rate = 2e-2
dropout = 0.2
