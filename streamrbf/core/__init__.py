"""What learners and heads share: the row, their protocols, the scaler and the window."""
