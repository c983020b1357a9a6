"""The scripts that draw the pictures in docs/pictures."""
