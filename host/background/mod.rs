//! The processes that errand starts of itself.

pub mod waiter;
