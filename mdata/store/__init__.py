"""The FiftyOne dataset and the mongod under it. No other package knows either."""
