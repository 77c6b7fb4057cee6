//! The Landlock rules.

use std::io;
use std::path::{Path, PathBuf};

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

pub fn restrict(confinement: &Confinement) -> io::Result<()> {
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
    let mut rules = Rules {
        ruleset: ruleset.and_then(Ruleset::create).map_err(io::Error::other)?,
        abi,
        closed,
    };

    let (read, write) = (
        AccessFs::from_read(abi),
        AccessFs::from_all(abi) & !(AccessFs::MakeChar | AccessFs::MakeBlock),
    );
    for path in SYSTEM.iter().map(Path::new).chain(confinement.readable.iter().map(AsRef::as_ref)) {
        path.canonicalize().map_or(Ok(()), |path| rules.grant_around_closed(&path, read))?;
    }
    let private: Vec<_> =
        namespaces::private_folders(confinement).map(|(folder, ..)| *folder).collect();
    let terminals = private.contains(&"/dev/pts").then_some("/dev/ptmx");
    // So that /dev/stdout and /dev/stderr can be opened again.
    let own_terminal = io::IsTerminal::is_terminal(&io::stdout()).then_some("/proc/self/fd/1");
    for path in DEVICES.iter().copied().chain(private).chain(terminals).chain(own_terminal) {
        rules.grant(Path::new(path), write)?;
    }
    for path in &confinement.writable {
        path.canonicalize().map_or(Ok(()), |path| rules.grant_around_closed(&path, write))?;
    }
    rules.ruleset.restrict_self().map(drop).map_err(io::Error::other)
}

struct Rules {
    ruleset: RulesetCreated,
    abi: ABI,
    /// Sorted.
    closed: Vec<PathBuf>,
}

impl Rules {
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
    fn grant_around_closed(&mut self, path: &Path, access: BitFlags<AccessFs>) -> io::Result<()> {
        match self.closed.get(self.closed.partition_point(|closed| closed.as_path() < path)) {
            Some(closed) if closed == path => Ok(()),
            Some(closed) if closed.starts_with(path) => {
                self.grant(path, AccessFs::ReadDir.into())?;
                let entries = std::fs::read_dir(path).into_iter().flatten().flatten();
                let mut entries =
                    entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
                entries.try_for_each(|entry| self.grant_around_closed(&entry.path(), access))
            }
            _ => self.grant(path, access),
        }
    }
}
