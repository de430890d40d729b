"""For each task: the readings to damage, the truth to score against, and how models and baselines are run on them."""
