"""Stages that choose what to solve: active learning and screening."""
