"""Reviews what servers define and apps serve: for hostile text, and for text that misleads."""

from gateway.curation.lint.draft import draft
from gateway.curation.lint.notes import Note, Scope
from gateway.curation.lint.review import review

__all__ = ["Note", "Scope", "draft", "review"]
