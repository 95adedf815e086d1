"""Turns loop nests into LLVM IR text."""
