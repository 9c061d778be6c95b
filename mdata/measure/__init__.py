"""Rock sizes and clearance, from outlines and boxes."""
