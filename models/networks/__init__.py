"""The detectors, and the parts that they share."""
