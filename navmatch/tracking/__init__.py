"""Frame after frame: odometry, the local mosaic and the estimator."""
