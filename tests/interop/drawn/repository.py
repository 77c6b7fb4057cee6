"""Draws the shell script that makes the user's repository.

It ends on the branch `work`, one commit past `main`. Every text file has nine different lines.
"""

from .account import quote

ODD_NAMES = ["two words", "naïve größe", "latin-\udce9", "-dash", "star*[1]", 'say "hi"', "a\tb"]
FILTERS = {
    "filter.shift.clean": "tr a-z b-za",
    "filter.shift.smudge": "tr b-za a-z",
    "filter.shift.required": "true",
    "filter.strip.clean": "sed /^OUTPUT/d",
}
SECRET = "the-users-secret"
SUBMODULE = "lib"
NESTED = "src/tool"
OUTSIDE_CONE = "far"

START = r"""text() {
    for file; do mkdir -p "./$(dirname "./$file")"; seq -f "plain $file %g" 9 > "./$file"; done
}
git init -q
text README top.txt src/a.txt src/b.txt src/c.txt src/parts/one.txt src/parts/deep/two.txt
text src/data/notes.txt far/away.txt
printf '%s\n' '*.db' cache/ node_modules/ > .gitignore"""

COMMITTED = {
    "reversible filter": """echo 'vault/** filter=shift' >> .gitattributes
text vault/old.txt vault/keys/inner.txt""",
    "lossy filter": """echo '*.nb filter=strip' >> .gitattributes
text src/x.nb src/data/y.nb; sed -i '3a OUTPUT precious' src/x.nb src/data/y.nb""",
    "line endings": r"""printf '%s\n' '*.bat text eol=crlf' '*.ini text' >> .gitattributes
text src/parts/run.bat src/set.ini; sed -i 's/$/\r/' src/parts/run.bat src/set.ini""",
    "modes": """text src/run.sh src/parts/own.sh; chmod 755 src/run.sh; chmod 700 src/parts/own.sh
chmod 600 src/a.txt src/data/notes.txt; chmod 664 top.txt; chmod 700 src/data""",
    "links": "ln -s one.txt src/parts/link; ln -s nowhere src/dangling",
    "binary": r"printf 'a\0b\377' > src/data/logo.bin",
    "no last newline": "text src/cut.txt; truncate -s -1 src/cut.txt",
    "odd names": "text " + " ".join(quote(f"src/{name}/{name}.txt") for name in ODD_NAMES[:3]),
    "tracked but ignored": "text src/seed.db; git add -f src/seed.db",
    "committed secret name": "echo MODE=test > .env.test",
    "submodule": """git init -q ../origin
(cd ../origin; text lib.txt; git add .; git commit -qm lib); git submodule add -q ../origin lib""",
}

COMMIT = """git add -A; git commit -qm first; git switch -qc work
text later.txt; sed -i '5s/$/ later/' src/c.txt; git add -A; git commit -qm second"""

UNCOMMITTED = {
    "sparse": "git sparse-checkout set --skip-checks src vault lib .github",
    "ignored files": "text local.db src/data/prod.db src/parts/cache/part.o",
    "ignored folders": "text cache/out.o .venv/lib/site.py; echo '*' > .venv/.gitignore",
    "many ignored files": """mkdir -p node_modules/big
seq 320 | split -l 1 -a 3 - node_modules/big/""",
    "excluded": "echo '*.mine' >> .git/info/exclude; text src/parts/scratch.mine",
    "secrets": f"echo {SECRET} | tee .env > src/data/.env.local",
    "nested": "text src/tool/tool.txt; (cd src/tool; git init -q; git add .; git commit -qm tool)",
    "staged": "sed -i '5s/$/ staged/' src/b.txt; text src/added.txt; git add src/[ab]*.txt",
    "staged move": "git mv src/c.txt src/renamed.txt",
    "unstaged": "sed -i '4s/$/ unstaged/' src/b.txt src/parts/one.txt",
    "deleted": "rm src/parts/deep/two.txt",
    "untracked": "text mine.txt src/parts/draft.txt; mkdir src/data/empty",
    "intent to add": "text src/soon.txt; git add -N src/soon.txt",
    "assumed unchanged": "git update-index --assume-unchanged top.txt; sed -i '5s/$/ own/' top.txt",
}

# Uncommitted changes that need a committed feature.
DIRTY = {
    "reversible filter": "sed -i '4s/$/ unstaged/' vault/old.txt; text vault/draft.txt",
    "lossy filter": "sed -i '6a OUTPUT newer' src/x.nb",
    "submodule": "echo dirty >> lib/lib.txt; text lib/untracked.txt",
}


def draw_repository(random):
    """Returns the names of the features that were drawn, and the script."""
    density = random.choice([0.15, 0.35, 0.6])
    committed = [name for name in COMMITTED if random.random() < density]
    uncommitted = [name for name in UNCOMMITTED if random.random() < density]
    lines = [START]
    if any("filter" in name for name in committed):
        lines += [f"git config {key} {quote(value)}" for key, value in FILTERS.items()]
    lines += [COMMITTED[name] for name in committed]
    lines.append(COMMIT)
    lines += [UNCOMMITTED[name] for name in uncommitted]
    lines += [DIRTY[name] for name in committed if name in DIRTY and random.random() < 0.5]
    return {*committed, *uncommitted}, "\n".join(lines)
