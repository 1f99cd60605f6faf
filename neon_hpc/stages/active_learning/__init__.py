"""`kind: active_learning`: rounds of picking, solving and training."""
