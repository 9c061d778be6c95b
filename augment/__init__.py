"""What a mine does to a picture, with labels that follow."""
