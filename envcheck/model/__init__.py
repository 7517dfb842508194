"""Plain data that every other layer shares. It imports nothing else from envcheck and does no I/O.

Records are NamedTuples: importing `dataclasses` alone would cost a tenth of a probe.
"""
