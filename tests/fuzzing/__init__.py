"""A fuzzer of whole programs, described in docs/fuzzing-the-compiler.md."""
