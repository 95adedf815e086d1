"""Shows a compiled function and its stages, as text for a terminal and as HTML for a notebook."""

from .history import history_html, history_text
from .report import Stages
from .source import watching

__all__ = ["Stages", "history_html", "history_text", "watching"]
