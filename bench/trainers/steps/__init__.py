"""One training step of each trainer, from its own code, on real speech or on noise."""

from .job import LOSS_SCALE, Job, Step, read_clip

__all__ = ["LOSS_SCALE", "Job", "Step", "read_clip"]
