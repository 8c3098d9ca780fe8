//! Reaching clusters: credentials, requests, discovery, feeds and the registry.
