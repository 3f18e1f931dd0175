import sys

import toy

lr, epochs = float(sys.argv[1]), int(sys.argv[2])
model = toy.Model(lr)
print("epoch     train_loss  valid_loss  accuracy  time    ")
for epoch in range(epochs):
    print(f"{epoch:<10}{model.epoch():<12.6f}{model.loss():<12.6f}{model.accuracy():<10.6f}00:01     ")
