"""Turns a graph into loop nests over buffers: inlining, fusion, scheduling and the memory plan."""
