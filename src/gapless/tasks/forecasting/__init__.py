"""The parts of `Forecaster`: planning, fitting, tables in and out, and backtests."""
