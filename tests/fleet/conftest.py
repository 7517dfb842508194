from support.cluster import cluster  # noqa: F401
