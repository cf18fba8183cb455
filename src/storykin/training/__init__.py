"""Fitting and training: calibrate, distill and finetune."""
