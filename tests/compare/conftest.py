from support.engine import base_image, engine, registry  # noqa: F401
