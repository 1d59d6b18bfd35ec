"""LOBSTER, Nasdaq ITCH and Databento files into windows of events and auction snapshots."""

from tapereader.feeds.convert.conversion import convert_auction, convert_events

__all__ = ["convert_auction", "convert_events"]
