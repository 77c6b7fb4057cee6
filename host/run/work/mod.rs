//! A task's private checkout, and the way of its changes into the user's repository.
//!
//! The agent can write its checkout's git config and hooks, so once it has run, only a confined git
//! looks there. What comes back is a pack, which the user's repository checks like a stranger's.

mod checkout;
mod deliver;
mod risky;
mod saved;

pub(super) use checkout::Checkout;
pub use deliver::Delivery;
pub use saved::Saved;
