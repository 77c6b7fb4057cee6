//! The forms in which others see a task. They are contracts, and change apart from the stored form.
//!
//! `json` is what `--json` prints and `on_settled` reads. `plugin` is what a plugin is given.
//! Both are put together from `sections`, so a field that only one is to have goes in its own file.

pub mod json;
pub mod plugin;
mod sections;
