"""The program as data: sizes, types and nodes. This package knows no other, and no target."""
