"""An `Outcome` for each kind of response. It checks, predicts, scores and describes for it."""
