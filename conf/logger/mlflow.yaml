# Needs the mlflow extra.
_target_: lightning.pytorch.loggers.MLFlowLogger
tracking_uri: ${oc.env:MLFLOW_TRACKING_URI,sqlite:///mlflow.db}
experiment_name: whitelight
run_name: null # that of the run's folder
tags: null
