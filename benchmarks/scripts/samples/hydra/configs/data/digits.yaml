batch_size: 128
