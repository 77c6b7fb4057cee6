//! Lets compilers and package managers work, although the home folder is shut and `HOME` is
//! private.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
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
/// An installation with one of these is a toolchain, all of which its programs may need.
const TOOLCHAIN_SIGNS: &[&str] = &[
    "pkg/tool",
    "lib/modules",
    "conda-meta",
    "lib/rustlib",
    "bin/m2.conf",
    "bin/cmake",
    "bin/gradle",
];
/// The links in these lead to the system's own files, and there are too many to look at.
const SYSTEM_PROGRAMS: &[&str] = &["/usr/bin", "/bin", "/usr/sbin", "/sbin"];

/// The npm packages that a program was installed among, or else only itself.
pub fn installation(program: &Path) -> &Path {
    program.ancestors().filter(|folder| folder.ends_with("node_modules")).last().unwrap_or(program)
}

fn is_toolchain(prefix: &Path) -> bool {
    // The home folder and ~/.local hold much else.
    let is_shared = prefix.ends_with(".local")
        || std::env::home_dir().is_some_and(|home| home.starts_with(prefix));
    let has_sign =
        |sign: &&str| prefix.join(sign).symlink_metadata().is_ok_and(|found| !found.is_symlink());
    !is_shared && TOOLCHAIN_SIGNS.iter().any(has_sign)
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
        for folder in search_path {
            found.add_folder_of_programs(folder);
            found.add_linked_programs(folder);
        }
        found
    }

    fn add_folder_of_programs(&mut self, folder: &Path) {
        if self.readable.iter().any(|known| known == folder) {
            return;
        }
        self.readable.push(folder.into());
        match (folder.parent(), folder.file_name().and_then(|name| name.to_str())) {
            (Some(prefix), Some("bin")) => {
                self.readable.extend(BESIDE_BIN.iter().map(|name| prefix.join(name)));
                if is_toolchain(prefix) {
                    self.readable.push(prefix.into());
                }
                self.add_base_of_environment(prefix);
            }
            (Some(modules), Some(".bin")) if modules.ends_with("node_modules") => {
                self.readable.push(modules.into())
            }
            _ => {}
        }
    }

    fn add_linked_programs(&mut self, folder: &Path) {
        if SYSTEM_PROGRAMS.iter().any(|system| folder == Path::new(system)) {
            return;
        }
        for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
            let runs = || {
                entry.path().metadata().is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0)
            };
            if entry.file_type().is_ok_and(|kind| kind.is_symlink()) && runs() {
                self.add_program(&entry.path());
            }
        }
    }

    /// What a lent Python environment needs from outside the project: the folder that it is a link to,
    /// and the Python that it was made from. Commands have their own view of the rest.
    pub fn add_environment(&mut self, environment: &Path) {
        self.readable.push(environment.into());
        self.add_base_of_environment(environment);
        if !environment.is_symlink() {
            self.readable.retain(|path| !path.starts_with(environment));
        }
    }

    fn add_base_of_environment(&mut self, environment: &Path) {
        if environment.join("pyvenv.cfg").is_file() {
            self.add_program(&environment.join("bin/python"));
        }
    }

    /// A program, wherever its link leads, with what it needs.
    pub fn add_program(&mut self, program: &Path) {
        let Ok(real) = program.canonicalize() else { return };
        if !self.readable.iter().any(|known| real.starts_with(known)) {
            self.readable.push(installation(&real).into());
        }
        for file in [program, &real] {
            if let Some(folder) = file.parent()
                && folder.ends_with("bin")
            {
                self.add_folder_of_programs(folder);
            }
        }
    }
}
