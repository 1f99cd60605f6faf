"""What the stages that choose their own solves share: active learning and screening."""
