"""From class counts to probabilities: smoothing and calibration."""
