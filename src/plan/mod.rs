//! The planner: what a rule wants and what to do about it. No I/O and no clock.

pub mod bundle;
pub mod concurrency;
pub mod deletion;
pub mod desired;
pub mod diagnosis;
pub mod difference;
pub mod digest;
pub mod evidence;
mod field_set;
pub mod fields;
pub mod footprint;
pub mod guard;
pub mod health;
pub mod ids;
pub mod intent;
pub mod managed;
pub mod manifests;
pub mod mark;
pub mod mask;
pub mod merge;
pub mod observed;
pub mod order;
pub mod ownership;
pub mod refusal;
pub mod rollout;
pub mod rule;
pub mod source;
pub mod template;
#[cfg(test)]
mod tests;
