"""Stored models: plain arrays that load without running code."""
