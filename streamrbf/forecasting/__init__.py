"""What `Forecaster` is made of: the grid of times, the smoothers, and the backtest."""
