"""Reports as single HTML files, and tables as CSV."""
