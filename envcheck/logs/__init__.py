"""Finds known messages in a log of any size."""

from envcheck.logs.reading import read_log, scan_file, scan_text
from envcheck.logs.scanner import Scanner

__all__ = ["Scanner", "read_log", "scan_file", "scan_text"]
