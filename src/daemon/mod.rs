//! The long-running process: wiring, the rule reconciler, status and the Lease.
