//! The kubeferry binary.

fn main() {}
