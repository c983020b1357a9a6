"""Python imports this at start-up, so every process with this folder on its path has the GPUs."""

import emulated_torch

emulated_torch.install()
