//! Looking after the installation: plugins, and the health of the machine and its agents.

mod doctor;
pub mod plugins;

pub use doctor::Diagnosis;
