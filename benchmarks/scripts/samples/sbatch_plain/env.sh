export CORPUS=plays
