//! Makes a private repository that borrows the user's objects, and takes commits back from it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::{Git, Layout, is_env_file};
use crate::error::{Code, IoContext, Result};
use crate::private;

const SHA256_HEX_DIGITS: usize = 64;

impl Git {
    /// The variables that make git commit as the user.
    pub async fn identity(&self) -> Result<Vec<(&'static str, String)>> {
        let ident = self.ask(&["var", "GIT_AUTHOR_IDENT"]).await.ok().flatten().unwrap_or_default();
        let parsed =
            ident.split_once(" <").and_then(|(name, rest)| Some((name, rest.split_once('>')?.0)));
        let (name, email) = parsed.unwrap_or(("errand", "errand@localhost"));
        let variables = [
            ("GIT_AUTHOR_NAME", name),
            ("GIT_AUTHOR_EMAIL", email),
            ("GIT_COMMITTER_NAME", name),
            ("GIT_COMMITTER_EMAIL", email),
        ];
        Ok(variables.map(|(variable, value)| (variable, value.into())).into())
    }

    /// What the user ignores without the project saying so.
    pub async fn private_ignores(&self, layout: &Layout) -> Result<String> {
        let configured = self.ask(&["config", "--type=path", "core.excludesFile"]).await?;
        let global = configured
            .map_or_else(|| crate::home::expand("~/.config/git/ignore".as_ref()), PathBuf::from);
        Ok([global, layout.common_dir.join("info/exclude")]
            .map(|path| fs::read_to_string(path).unwrap_or_default() + "\n")
            .concat())
    }

    /// An empty repository at `path`, of the same kind as `commit`'s, that reads the objects in `borrowed`.
    pub async fn init_borrowing(
        path: &Path,
        commit: &str,
        bare: bool,
        borrowed: &[PathBuf],
        source: &Layout,
        ignored: &str,
    ) -> Result<Self> {
        private::create_dir(path)?;
        let git = Self { root: path.into(), is_private: true };
        let format = if commit.len() == SHA256_HEX_DIGITS {
            "--object-format=sha256"
        } else {
            "--object-format=sha1"
        };
        git.must(&[
            "init",
            "--quiet",
            "--template=",
            "--initial-branch=errand",
            format,
            if bare { "--bare" } else { "--no-bare" },
            ".",
        ])
        .await?;
        let git_dir = if bare { path.into() } else { path.join(".git") };
        let alternates: Vec<_> = borrowed
            .iter()
            .flat_map(|folder| [folder.as_os_str().as_encoded_bytes(), b"\n"])
            .collect();
        private::write(&git_dir.join("objects/info/alternates"), &alternates.concat())?;
        private::create_dir(&git_dir.join("info"))?;
        private::write(&git_dir.join("info/exclude"), ignored.as_bytes())?;
        if let Ok(shallow) = fs::read(source.common_dir.join("shallow")) {
            private::write(&git_dir.join("shallow"), &shallow)?;
        }
        Ok(git)
    }

    /// Checks `commit` out at `path`. The copy has this repository's branches and tags, and no remote.
    pub async fn share_into(
        &self,
        layout: &Layout,
        path: &Path,
        commit: &str,
        ignored: &str,
    ) -> Result<Self> {
        let copy =
            Self::init_borrowing(path, commit, false, &[layout.objects()], layout, ignored).await?;
        let listing = [
            "for-each-ref",
            "--format=%(objectname) %(refname)",
            "refs/heads",
            "refs/tags",
            "refs/remotes",
        ];
        let refs = self.must(&listing).await?;
        let refs = refs
            .lines()
            .filter(|line| !line.contains(" refs/heads/errand"))
            .map(|line| line.to_owned() + "\n");
        private::write(&path.join(".git/packed-refs"), refs.collect::<String>().as_bytes())?;
        copy.must(&["-c", "checkout.workers=0", "reset", "--quiet", "--hard", commit]).await?;
        Ok(copy)
    }

    /// Takes committed `.env` files out of a fresh copy, without making them look deleted.
    pub async fn hide_env_files(&self) -> Result<()> {
        let listed = self.must(&["ls-files", "-z", "--", ":(glob)**/.env*"]).await?;
        let paths: Vec<_> = listed
            .split_terminator('\0')
            .filter(|path| path.rsplit('/').next().is_some_and(is_env_file))
            .collect();
        if !paths.is_empty() {
            self.must(&[&["update-index", "--skip-worktree", "--"], &paths[..]].concat()).await?;
        }
        paths.iter().try_for_each(|path| private::remove_tree(&self.root.join(path)))
    }

    /// Checks a pack as a fetch would, and keeps its objects. Returns the commit that it was to bring.
    pub async fn take_pack(&self, pack: &Path, commit: &str, known: &str) -> Result<String> {
        let mut command =
            self.command(&["-c", "core.fsync=objects", "index-pack", "--strict", "--stdin"]);
        let pack = File::open(pack).cannot("read the snapshot")?;
        if commit != known {
            super::run(command.stdin(pack))
                .await?
                .ok_or_else(|| Code::Io.error("git refused the snapshot"))?;
        }
        let commit = self.resolve(commit).await?;
        self.must(&["rev-list", "--quiet", "--objects", &commit, "--not", known])
            .await
            .map(|_| commit)
    }

    pub async fn write_patch(&self, from: &str, to: &str, file: File) -> Result<()> {
        let mut command = self.command(&[
            "diff-tree",
            "--patch",
            "--binary",
            "--find-renames",
            "--no-ext-diff",
            "--no-textconv",
            from,
            to,
        ]);
        super::run(command.stdout(file)).await.map(drop)
    }
}
