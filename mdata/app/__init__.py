"""The FiftyOne App, set up for review: its server, views, appearance and plugin."""
