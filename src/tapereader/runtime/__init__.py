"""Where and how work runs: threads, devices and clusters, memory, compiling and progress."""
