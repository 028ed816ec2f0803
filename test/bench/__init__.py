"""The workloads and the measurements of devtools/bench."""
