//! Moving objects: controllers publish claims, and one ledger a target turns them into writes.
