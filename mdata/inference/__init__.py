"""Running a detector on new photos and video. Nothing here imports torch."""
