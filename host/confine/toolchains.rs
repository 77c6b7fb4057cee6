//! Lets compilers and package managers work, although the home folder is shut and `HOME` is private.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// Variables that say where a toolchain is, and where it is if they do not.
const ROOTS: &[(&str, &str)] = &[
    ("RUSTUP_HOME", ".rustup"),
    ("PYENV_ROOT", ".pyenv"),
    ("NVM_DIR", ".nvm"),
    ("VOLTA_HOME", ".volta"),
    ("RBENV_ROOT", ".rbenv"),
    ("ASDF_DATA_DIR", ".asdf"),
    ("MISE_DATA_DIR", ".local/share/mise"),
    ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python"),
    ("UV_TOOL_DIR", ".local/share/uv/tools"),
    ("FNM_DIR", ".local/share/fnm"),
    ("SDKMAN_DIR", ".sdkman"),
    ("JAVA_HOME", ""),
    ("GOROOT", ""),
    ("VIRTUAL_ENV", ""),
    ("CONDA_PREFIX", ""),
    ("SSL_CERT_FILE", ""),
    ("SSL_CERT_DIR", ""),
    ("NODE_EXTRA_CA_CERTS", ""),
    ("REQUESTS_CA_BUNDLE", ""),
];
const UNDER_HOME: &[&str] = &[
    ".local/share/pipx",
    ".local/pipx",
    ".local/share/pnpm",
    ".bun/install/global",
    ".tool-versions",
];
/// What the programs in a `bin` folder commonly need from beside it.
const BESIDE_BIN: &[&str] = &["lib", "lib64", "libexec", "include", "pyvenv.cfg"];
const CACHES: &[(&str, &str)] = &[
    ("CARGO_HOME", "cargo"),
    ("npm_config_cache", "npm"),
    ("PIP_CACHE_DIR", "pip"),
    ("UV_CACHE_DIR", "uv"),
    ("GOMODCACHE", "go-modules"),
    ("GOCACHE", "go-build"),
];

/// The npm packages that a program was installed among, or else only itself.
pub fn installation(program: &Path) -> &Path {
    program.ancestors().filter(|folder| folder.ends_with("node_modules")).last().unwrap_or(program)
}

#[derive(Default)]
pub struct Toolchains {
    pub readable: Vec<PathBuf>,
    pub env: Vec<(OsString, OsString)>,
}

impl Toolchains {
    pub fn find(user_home: &Path, search_path: &[PathBuf]) -> Self {
        let mut found = Self::default();
        // Even `npm test` would ask the registry for a newer npm, and be reported as refused.
        found.env.push(("npm_config_update_notifier".into(), "false".into()));
        for (variable, usual) in ROOTS {
            let root = std::env::var_os(variable)
                .map(PathBuf::from)
                .or((!usual.is_empty()).then(|| user_home.join(usual)));
            if let Some(root) = root.filter(|root| root.is_absolute() && root.exists()) {
                found.env.push((variable.into(), root.clone().into()));
                found.readable.push(root);
            }
        }
        found.readable.extend(UNDER_HOME.iter().map(|path| user_home.join(path)));
        if user_home.join(".local/lib").exists() {
            found.env.push(("PYTHONUSERBASE".into(), user_home.join(".local").into()));
            found.readable.push(user_home.join(".local/lib"));
        }
        search_path.iter().for_each(|folder| found.add_folder_of_programs(folder));
        found
    }

    fn add_folder_of_programs(&mut self, folder: &Path) {
        self.readable.push(folder.into());
        match (folder.parent(), folder.file_name().and_then(|name| name.to_str())) {
            (Some(prefix), Some("bin")) => {
                self.readable.extend(BESIDE_BIN.iter().map(|name| prefix.join(name)))
            }
            (Some(modules), Some(".bin")) if modules.ends_with("node_modules") => {
                self.readable.push(modules.into())
            }
            _ => {}
        }
    }

    /// A program, wherever its link leads, with what it needs.
    pub fn add_program(&mut self, program: &Path) {
        let Ok(real) = program.canonicalize() else { return };
        self.readable.push(installation(&real).into());
        for folder in [program.parent(), real.parent()]
            .into_iter()
            .flatten()
            .filter(|folder| folder.ends_with("bin"))
        {
            self.add_folder_of_programs(folder);
        }
    }

    /// Points each package manager at a folder of its own in `caches`.
    pub fn use_caches(&mut self, caches: &Path) {
        self.env.extend(
            CACHES.iter().map(|(variable, name)| (variable.into(), caches.join(name).into())),
        );
    }

    /// For a run that cannot download: lends it, read-only, the crates that the user already has.
    pub fn lend_crates(&mut self, user_home: &Path, caches: &Path) {
        let own =
            std::env::var_os("CARGO_HOME").map_or_else(|| user_home.join(".cargo"), PathBuf::from);
        let lent = caches.join("cargo-offline");
        if own.join("registry").exists() {
            // Made only with the folder, so that nothing is ever written through a link of the agent's.
            let is_new = std::fs::create_dir(&lent).is_ok();
            for name in ["registry", "git"] {
                let _ =
                    is_new && std::os::unix::fs::symlink(own.join(name), lent.join(name)).is_ok();
                self.readable.push(own.join(name));
            }
            self.env.extend([
                ("CARGO_HOME".into(), lent.into()),
                ("CARGO_NET_OFFLINE".into(), "true".into()),
            ]);
        }
    }
}
