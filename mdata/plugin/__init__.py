"""The operators that mdata adds to the FiftyOne App."""
