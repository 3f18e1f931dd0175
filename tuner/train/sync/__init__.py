"""The rules by which ranks share what they learn: bsp, ps and easgd."""
