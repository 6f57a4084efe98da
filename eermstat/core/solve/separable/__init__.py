"""The engine for the lasso, ridge, the elastic net and bounds: terms that treat each weight on its own."""
