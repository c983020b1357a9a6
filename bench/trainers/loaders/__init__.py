"""Each trainer's own DataLoader, over a copy of the test speech in the working folder."""
