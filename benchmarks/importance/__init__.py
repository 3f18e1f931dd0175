"""Importances after `auto`, on functions whose effects are known, beside Optuna's fANOVA and PED-ANOVA."""
