"""Image sets: the public ones, a user's image folders, and generated shapes."""

from trust_dqn.simulation.data.image_set import ImageSet
from trust_dqn.simulation.data.loading import load_images

__all__ = ["ImageSet", "load_images"]
