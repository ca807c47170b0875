"""The execution of many runs, in parallel or on a cluster. Each is stored under a checksum of its inputs."""
