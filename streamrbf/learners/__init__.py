"""What turns numbered columns into estimates. `protocol` says what a learner must do."""
