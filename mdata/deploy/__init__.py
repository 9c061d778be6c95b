"""Using a detector on new photos and video, and measuring what it finds."""
