//! What boots on a fake instance: a simulated Kubernetes.
