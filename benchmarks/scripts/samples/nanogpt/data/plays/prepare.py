open("train.bin", "w").write("To be")
