import sys

import toy

model = toy.Model(sys.argv[1])
for epoch in range(5):
    print(f"epoch={epoch} loss={model.epoch():.4f} val_loss={model.loss():.4f}")
