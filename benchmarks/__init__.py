"""Speed beside JAGS and a direct Stan port, and of each feature. See docs/benchmarks.md."""
