"""Quality and speed benchmarks. Run each as ``python -m benchmarks.<name>``."""
