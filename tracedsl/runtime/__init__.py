"""Links generated code into the process, and provides the thread pool and the buffer pool."""
