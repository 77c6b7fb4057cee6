//! A new plugin that works as it stands, and needs nothing of errand's but the program.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use crate::base::error::{Code, IoContext, Result};
use crate::base::text::check_name;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Kind {
    /// One Markdown file; needs no toolchain
    Task,
    /// A definition in Rust
    Rust,
    /// An exporter in Rust
    RustExporter,
    /// A definition in Python
    Python,
}

macro_rules! template {
    ($path:literal) => {
        include_str!(concat!("../../builtin/scaffold/", $path))
    };
}

type Files = &'static [(&'static str, &'static str)];

const TESTS: &str = "__NAME__.tests.toml";
const TASK: Files =
    &[("__NAME__.md", template!("task/task.md")), (TESTS, template!("task/tests.toml"))];
const COMPONENT: Files = &[("wit/plugin.wit", include_str!("../../../wit/plugin.wit"))];
const DEFINITION: Files =
    &[("plugin.toml", template!("task/plugin.toml")), (TESTS, template!("task/tests.toml"))];
const RUST: Files = &[
    ("Cargo.toml", template!("rust/Cargo.toml.in")),
    ("build.sh", template!("rust/build.sh")),
    (".gitignore", "/target\n"),
    ("vendor/errand-sdk/Cargo.toml", template!("rust/sdk-Cargo.toml.in")),
    ("vendor/errand-sdk/src/lib.rs", template!("sdk.rs.in")),
];
const RUST_DEFINITION: Files = &[("src/lib.rs", template!("rust/lib.rs.in"))];
const RUST_EXPORTER: Files = &[
    ("plugin.toml", template!("rust-exporter/plugin.toml")),
    ("src/lib.rs", template!("rust-exporter/lib.rs.in")),
    (TESTS, template!("rust-exporter/tests.toml")),
];
const PYTHON: Files =
    &[("app.py", template!("python/app.py.in")), ("build.sh", template!("python/build.sh"))];

/// Writes a task file here, or a project in a new folder here. Returns the files written.
pub fn scaffold(name: &str, kind: Kind) -> Result<Vec<PathBuf>> {
    check_name("plugin name", name)?;
    if matches!(kind, Kind::Rust | Kind::RustExporter)
        && (name.contains('.') || name.starts_with(|c: char| c.is_ascii_digit()))
    {
        return Err(
            Code::InvalidInput.error("a Rust crate's name has no '.' and starts with a letter")
        );
    }
    let (folder, files) = match kind {
        Kind::Task => ("", TASK.to_vec()),
        Kind::Rust => (name, [DEFINITION, RUST_DEFINITION, RUST, COMPONENT].concat()),
        Kind::RustExporter => (name, [RUST_EXPORTER, RUST, COMPONENT].concat()),
        Kind::Python => (name, [DEFINITION, PYTHON, COMPONENT].concat()),
    };
    let fill =
        |text: &str| text.replace("__NAME__", name).replace("__CRATE__", &name.replace('-', "_"));
    let paths: Vec<_> = files.iter().map(|(path, _)| Path::new(folder).join(fill(path))).collect();
    if let Some(taken) = paths.iter().find(|path| path.symlink_metadata().is_ok()) {
        return Err(Code::AlreadyExists
            .error(format!("{} already exists", taken.display()))
            .hint("choose another name"));
    }
    for (path, (_, content)) in paths.iter().zip(files) {
        let mode = if content.starts_with("#!/") { 0o777 } else { 0o666 };
        let write = || {
            fs::create_dir_all(path.parent().unwrap_or(path))?;
            OpenOptions::new()
                .write(true)
                .create_new(true)
                .mode(mode)
                .open(path)?
                .write_all(fill(content).as_bytes())
        };
        write().cannot_at("write", path)?;
    }
    Ok(paths)
}
