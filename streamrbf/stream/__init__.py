"""What surrounds every learner on a stream: scales, level, calibration and change detection."""
