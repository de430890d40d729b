"""The parts of `Imputer`. Only `output` needs pandas, and none needs torch until a network is trained."""
