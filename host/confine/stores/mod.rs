//! The user's package stores, lent copy-on-write at their own paths, which build caches hold.

mod unmounted;

use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use unmounted::Unmounted;

use super::Mount;
use crate::base::error::{IoContext, Result};
use crate::base::logging::OrLog;
use crate::base::secrets::is_secret_name;
use crate::disk::relocation::Relocation;
use crate::disk::{home, private};

struct Kind {
    /// Names its folder, to the user's tools and to the run's.
    variable: &'static str,
    /// Where it is otherwise, below the home folder.
    usual: &'static str,
    /// What is lent of a folder that also holds settings and credentials. With none, it all is.
    parts: &'static [&'static str],
    /// It is copied only for a project that has a file with one of these names.
    signs: &'static [&'static str],
    unmounted: Unmounted,
}

const KINDS: &[Kind] = &[
    Kind {
        variable: "CARGO_HOME",
        usual: ".cargo",
        parts: &["registry", "git", "bin"],
        signs: &["Cargo.toml"],
        unmounted: Unmounted::ReadOrCopy(&["registry/index", "registry/cache", "git/db"]),
    },
    Kind {
        variable: "npm_config_cache",
        usual: ".npm",
        parts: &["_cacache", "_npx"],
        signs: &["package-lock.json", "npm-shrinkwrap.json"],
        unmounted: Unmounted::CopyIfSmall,
    },
    Kind {
        variable: "pnpm_config_store_dir",
        usual: ".local/share/pnpm/store",
        parts: &[],
        signs: &["pnpm-lock.yaml"],
        unmounted: Unmounted::CopyIfSmall,
    },
    Kind {
        variable: "pnpm_config_cache_dir",
        usual: ".cache/pnpm",
        parts: &[],
        signs: &["pnpm-lock.yaml"],
        unmounted: Unmounted::CopyIfSmall,
    },
    Kind {
        variable: "COREPACK_HOME",
        usual: ".cache/node/corepack",
        parts: &[],
        signs: &["package.json"],
        unmounted: Unmounted::CopyIfSmall,
    },
    Kind {
        variable: "YARN_GLOBAL_FOLDER",
        usual: ".yarn/berry",
        parts: &["cache"],
        signs: &[".yarnrc.yml"],
        unmounted: Unmounted::Copy,
    },
    Kind {
        variable: "PLAYWRIGHT_BROWSERS_PATH",
        usual: ".cache/ms-playwright",
        parts: &[],
        signs: &[],
        unmounted: Unmounted::Read,
    },
    Kind {
        variable: "UV_CACHE_DIR",
        usual: ".cache/uv",
        parts: &[],
        signs: &["uv.lock"],
        unmounted: Unmounted::CopyIfSmall,
    },
    Kind {
        variable: "PIP_CACHE_DIR",
        usual: ".cache/pip",
        parts: &[],
        signs: &["requirements.txt", "setup.py", "pyproject.toml"],
        unmounted: Unmounted::CopyIfSmall,
    },
    Kind {
        variable: "POETRY_CACHE_DIR",
        usual: ".cache/pypoetry",
        parts: &[],
        signs: &["poetry.lock"],
        unmounted: Unmounted::CopyIfSmall,
    },
    Kind {
        variable: "GOMODCACHE",
        usual: "go/pkg/mod",
        parts: &[],
        signs: &["go.mod"],
        unmounted: Unmounted::ReadOrCopy(&["cache/download"]),
    },
    Kind {
        variable: "GOCACHE",
        usual: ".cache/go-build",
        parts: &[],
        signs: &["go.mod"],
        unmounted: Unmounted::CopyIfSmall,
    },
    Kind {
        variable: "MAVEN_USER_HOME",
        usual: ".m2",
        parts: &["repository", "wrapper"],
        signs: &["pom.xml"],
        unmounted: Unmounted::Copy,
    },
    Kind {
        variable: "GRADLE_USER_HOME",
        usual: ".gradle",
        parts: &["caches", "wrapper", "jdks", "native"],
        signs: &["gradlew", "build.gradle", "build.gradle.kts"],
        unmounted: Unmounted::Copy,
    },
];

const CARGO_CONFIGS: &[&str] = &["config.toml", "config"];

/// Folders that hold the package stores of others, by the variables that move them.
const MOVED_BY: &[(&str, &str)] = &[
    (".local/share/pnpm", "PNPM_HOME"),
    (".local/share", "XDG_DATA_HOME"),
    (".cache", "XDG_CACHE_HOME"),
    ("go", "GOPATH"),
];

/// One that the user has.
#[derive(Clone)]
pub struct Store {
    kind: &'static Kind,
    /// As the user's tools know it, and with its links resolved.
    named: PathBuf,
    pub path: PathBuf,
}

/// What one command gets of the stores.
#[derive(Default)]
pub struct Loan {
    pub mounts: Vec<Mount>,
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    /// From each store that was just copied, to its copy.
    pub moved: Vec<Relocation>,
    pub env: Vec<(OsString, OsString)>,
}

pub fn find() -> Vec<Store> {
    KINDS.iter().filter_map(Kind::find).collect()
}

impl Kind {
    fn find(&'static self) -> Option<Store> {
        let named = self.folder();
        let path = named.canonicalize().ok().filter(|path| path.is_dir())?;
        Some(Store { kind: self, named, path })
    }

    fn folder(&self) -> PathBuf {
        if let Some(folder) = folder_named_by(self.variable) {
            return folder;
        }
        for (holder, variable) in MOVED_BY {
            if let Ok(below) = Path::new(self.usual).strip_prefix(holder)
                && let Some(moved) = folder_named_by(variable)
            {
                return moved.join(below);
            }
        }
        home::expand(&Path::new("~").join(self.usual))
    }
}

/// Where the user has Cargo build every project, if that is not in each one's own `target`.
pub fn cargo_target(stores: &[Store]) -> Option<PathBuf> {
    let configured = || {
        let config =
            stores.iter().find(|store| store.kind.variable == "CARGO_HOME")?.cargo_config()?;
        Some(PathBuf::from(config.get("build")?.get("target-dir")?.as_str()?))
            .filter(|path| path.is_absolute())
    };
    folder_named_by("CARGO_TARGET_DIR").or_else(configured)
}

fn folder_named_by(variable: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os(variable)?).next().filter(|path| path.is_absolute())
}

impl Store {
    /// For one that the command can reach anyway.
    pub fn name_in(&self, loan: &mut Loan) {
        loan.env.push((self.kind.variable.into(), self.named.clone().into()));
    }

    /// What the command writes goes to `writes`. `work` is for the overlays, and `home` the
    /// command's own.
    pub fn lend(&self, writes: &Path, work: &Path, home: &Path, loan: &mut Loan) -> Result<()> {
        let own = writes.join(self.kind.variable);
        let overlay = |part: &str, users: PathBuf| {
            Mount::overlay(
                vec![users.clone()],
                own.join(format!("upper-{part}")),
                work.join(format!("{}-{part}", self.kind.variable)),
                users,
            )
        };
        if !own.exists() {
            private::create_dir(&own.join("top"))?;
            self.write_settings(&own.join("top"), &self.named, home)
                .cannot_at("lend", &self.path)?;
        }
        if self.kind.parts.is_empty() {
            loan.mounts.push(overlay("", self.path.clone())?);
        } else {
            loan.mounts.push(Mount::writable(own.join("top"), self.path.clone()));
        }
        for part in self.kind.parts.iter().filter(|part| self.path.join(part).is_dir()) {
            loan.mounts.push(overlay(part, self.path.join(part))?);
        }
        // Go keeps its clones there, whose remotes may hold a token.
        let clones = self.path.join("cache/vcs");
        if self.kind.variable == "GOMODCACHE" && clones.is_dir() {
            loan.mounts.push(Mount::writable(own.join("top"), clones));
        }
        self.name_in(loan);
        Ok(())
    }

    fn read(&self, name: &str) -> Option<String> {
        crate::base::text::read_document(&self.path.join(name)).ok()
    }

    fn cargo_config(&self) -> Option<toml::Table> {
        CARGO_CONFIGS.iter().find_map(|name| self.read(name))?.parse().ok()
    }

    /// What a tool must know to find its packages again, without the credentials beside it.
    /// They go in `top`, which commands find at `seen_at`.
    fn write_settings(&self, top: &Path, seen_at: &Path, home: &Path) -> std::io::Result<()> {
        match self.kind.variable {
            "CARGO_HOME" => {
                if let Some(mut config) = self.cargo_config() {
                    remove_credentials(&mut config);
                    fs::write(top.join("config.toml"), config.to_string())?;
                }
            }
            "MAVEN_USER_HOME" => {
                // An earlier command of the task may have made the link.
                if !home.join(".m2").is_symlink() {
                    symlink(seen_at, home.join(".m2")).or_log("link to Maven's packages");
                }
                // Maven uses a package only if the mirror that it came from is still named.
                if let Some(mirrors) = self.read("settings.xml").as_deref().and_then(mirrors_of) {
                    fs::write(
                        top.join("settings.xml"),
                        format!("<settings><mirrors>{mirrors}</mirrors></settings>\n"),
                    )?;
                }
            }
            "pnpm_config_store_dir" => tell_pnpm(home, "store-dir", seen_at)?,
            "pnpm_config_cache_dir" => tell_pnpm(home, "cache-dir", seen_at)?,
            _ => {}
        }
        Ok(())
    }
}

/// Before version 11 pnpm does not read its variables.
fn tell_pnpm(home: &Path, setting: &str, folder: &Path) -> std::io::Result<()> {
    let home = cap_std::fs::Dir::open_ambient_dir(home, cap_std::ambient_authority())?;
    home.create_dir_all(".config/pnpm")?;
    let mut file = home
        .open_with(".config/pnpm/rc", cap_std::fs::OpenOptions::new().append(true).create(true))?;
    writeln!(file, "{setting}={}", folder.display())
}

fn remove_credentials(table: &mut toml::Table) {
    let has_login =
        |text: &str| text.contains("://") && text.contains('@') && !text.contains("://git@");
    table.retain(|key, value| {
        if let Some(inner) = value.as_table_mut() {
            remove_credentials(inner);
        }
        let is_private = is_secret_name(key) || key.ends_with("_KEY") || key.contains("credential");
        !is_private && !value.as_str().is_some_and(has_login)
    });
}

fn mirrors_of(settings: &str) -> Option<String> {
    let mut pieces = settings.split("<!--");
    let mut uncommented = pieces.next()?.to_owned();
    for piece in pieces {
        if let Some((_, after)) = piece.split_once("-->") {
            uncommented += after;
        }
    }
    let mirrors = uncommented.split_once("<mirrors>")?.1.split_once("</mirrors>")?.0;
    (!mirrors.contains('@')).then(|| mirrors.into())
}
