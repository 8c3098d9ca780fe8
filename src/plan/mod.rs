//! The planner: what a rule wants and what to do about it. No I/O and no clock.

pub mod rule;
pub mod template;
