"""Shards as samples, and the index that makes a folder of them a set."""
