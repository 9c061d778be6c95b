"""Commands that bring data in, change it and take it out."""
