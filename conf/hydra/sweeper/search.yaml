# Optuna picks values for the best validation accuracy, from ranges such as
# 'preprocess.zca.eps=tag(log,interval(1e-5,1))'. Needs the optuna extra.
defaults:
  - optuna

direction: maximize
n_trials: 20
n_jobs: 1
sampler:
  seed: 0
