//! Real Kubernetes API servers on loopback.
