//! The Landlock rules.

use std::io::{self, IsTerminal};
use std::path::{Component, Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset,
    RulesetAttr, RulesetCreated, RulesetCreatedAttr, Scope,
};

use super::{Confinement, namespaces};

const SYSTEM: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc",
    "/opt",
    "/proc",
    "/sys",
    "/nix",
    "/gnu",
    "/snap",
    "/home/linuxbrew",
    "/run/current-system",
    "/etc/resolv.conf",
    "/var/lib/ca-certificates",
];
/// Root owns these, so dropping its powers does not shut them.
const ROOT_SECRETS: &[&str] = &[
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/ssh",
    "/etc/ssl/private",
    "/etc/krb5.keytab",
];
const DEVICES: &[&str] =
    &["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

/// A file or folder that is granted whole.
pub struct Grant {
    /// With its links resolved.
    pub path: PathBuf,
    /// As the command will ask for it.
    pub named: PathBuf,
    pub is_writable: bool,
}

pub struct Rules {
    ruleset: RulesetCreated,
    abi: ABI,
    /// Sorted.
    closed: Vec<PathBuf>,
    pub grants: Vec<Grant>,
}

impl Rules {
    /// The rules for what the machine really has. A rule goes with its file, wherever that is
    /// mounted.
    pub fn new(confinement: &Confinement) -> io::Result<Self> {
        let abi = ABI::from(confinement.landlock_abi);
        let mut ruleset = Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(AccessFs::from_all(abi));
        if !Scope::from_all(abi).is_empty() {
            ruleset = ruleset.and_then(|ruleset| ruleset.scope(Scope::from_all(abi)));
        }
        let mut closed = confinement.closed.clone();
        if rustix::process::geteuid().is_root() {
            closed.extend(ROOT_SECRETS.iter().map(PathBuf::from));
        }
        closed.sort();
        let ruleset = ruleset.and_then(Ruleset::create).map_err(io::Error::other)?;
        let mut rules = Self { ruleset, abi, closed, grants: Vec::new() };

        let readable =
            SYSTEM.iter().map(Path::new).chain(confinement.readable.iter().map(AsRef::as_ref));
        let writable = confinement.writable.iter().map(|path| (path.as_path(), true));
        for (named, is_writable) in readable.map(|path| (path, false)).chain(writable) {
            if let Ok(path) = named.canonicalize() {
                // Only a plain path can be made again where a mount has hidden it.
                let named = if named.components().any(|part| part == Component::ParentDir) {
                    &path
                } else {
                    named
                };
                rules.grant_around_closed(Grant { named: named.into(), path, is_writable })?;
            }
        }
        Ok(rules)
    }

    /// Adds the rules for what has been mounted since, and holds this process to them all.
    pub fn enforce(mut self, confinement: &Confinement) -> io::Result<()> {
        let mut devices = DEVICES.to_vec();
        devices.extend(namespaces::private_mounts(confinement).map(|mount| mount.folder));
        // Without a mount, the referee opens the other side of each new terminal.
        if devices.contains(&"/dev/pts") || !confinement.namespaces {
            devices.push("/dev/ptmx");
        }
        // So that /dev/stdout and /dev/stderr can be opened again.
        if io::stdout().is_terminal() {
            devices.push("/proc/self/fd/1");
        }
        for path in devices {
            self.grant(Path::new(path), self.access(true))?;
        }
        self.grant(Path::new("/proc"), self.access(false))?;
        for mount in &confinement.mounts {
            self.grant(&mount.target, self.access(mount.is_writable()))?;
        }
        self.ruleset.restrict_self().map(drop).map_err(io::Error::other)
    }

    fn access(&self, is_writable: bool) -> BitFlags<AccessFs> {
        if is_writable {
            AccessFs::from_all(self.abi) & !(AccessFs::MakeChar | AccessFs::MakeBlock)
        } else {
            AccessFs::from_read(self.abi)
        }
    }

    /// What does not exist needs no rule.
    fn grant(&mut self, path: &Path, access: BitFlags<AccessFs>) -> io::Result<()> {
        let Ok(handle) = PathFd::new(path) else { return Ok(()) };
        let access = if path.is_dir() { access } else { access & AccessFs::from_file(self.abi) };
        (&mut self.ruleset)
            .add_rule(PathBeneath::new(handle, access))
            .map(drop)
            .map_err(io::Error::other)
    }

    /// Landlock cannot take part of a folder back, so one that holds something closed is granted
    /// entry by entry. A link gets no rule: what it leads to has its own, or none.
    fn grant_around_closed(&mut self, grant: Grant) -> io::Result<()> {
        let Grant { path, named, is_writable } = &grant;
        match self.closed.get(self.closed.partition_point(|closed| closed < path)) {
            Some(closed) if closed == path => {}
            Some(closed) if closed.starts_with(path) => {
                self.grant(path, AccessFs::ReadDir.into())?;
                let entries = std::fs::read_dir(path).into_iter().flatten().flatten();
                for entry in
                    entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()))
                {
                    let named = named.join(entry.file_name());
                    self.grant_around_closed(Grant {
                        path: entry.path(),
                        named,
                        is_writable: *is_writable,
                    })?;
                }
            }
            _ => {
                self.grant(path, self.access(*is_writable))?;
                self.grants.push(grant);
            }
        }
        Ok(())
    }
}
