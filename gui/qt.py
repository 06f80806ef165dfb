"""What qtpy offers under every binding, but does not declare to type checkers."""

from qtpy.QtCore import Signal  # pyright: ignore[reportPrivateImportUsage]

__all__ = ["Signal"]
