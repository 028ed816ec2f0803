"""What tests and tools run the gateway in: processes, namespaces, servers and guests."""
