"""The instructions, skills and MCP servers that the real agent CLIs get through errand."""

import re

import mcp_server
from clis import alone, connect, done, each_cli, read_file
from conftest import HERE, serve, write

SKILL_FOLDERS = [".claude/skills", ".agents/skills", ".codex/skills", ".gemini/skills"]
USE_SKILL = {
    "claude": {"tool": "Skill", "args": {"skill": "mark-user-claude"}},
    "codex": {"shell": "cat ~/.codex/skills/mark-user-codex/SKILL.md"},
    "gemini": {"tool": "activate_skill", "args": {"name": "mark-user-gemini"}},
    "opencode": {"tool": "skill", "args": {"name": "mark-user-claude"}},
}


ARGS = {
    "claude": '"--append-system-prompt", "mark-argument"',
    "codex": '"-c", "developer_instructions=mark-argument"',
    "gemini": '"--include-directories", "mark-argument"',
    "opencode": '"--file", "mark-argument/README.md"',
}


def skills(owner, folders):
    files = {}
    for folder in folders:
        name = f"mark-{owner}-{folder.split('/')[-2].lstrip('.')}"
        files[f"{folder}/{name}/SKILL.md"] = (
            f"---\nname: {name}\ndescription: A skill.\n---\nskill-body\n"
        )
    return files


def project_files(owner):
    files = {
        "CLAUDE.md": f"\ufeffmark-{owner}-claude-md\r\n\r\nSee @docs/style.md\r\n",
        "GEMINI.md": f"mark-{owner}-gemini-md\n\nSee @./docs/style.md\n",
        "AGENTS.md": f"mark-{owner}-agents-md\n",
        "docs/style.md": f"mark-{owner}-import\n",
        "docs/named.md": f"mark-{owner}-named\n",
        "opencode.json": {"instructions": ["docs/n*.md"]},
        ".claude/rules/tests/rule.md": f"mark-{owner}-rule\n",
        "sub/code.txt": "code\n",
        "sub/.claude/rules/rule.md": f"mark-{owner}-nested-rule\n",
    }
    files |= {f"sub/{name}.md": f"mark-{owner}-nested\n" for name in ["CLAUDE", "GEMINI", "AGENTS"]}
    return files | skills(owner, [*SKILL_FOLDERS, ".opencode/skills"])


USERS_FILES = {
    ".claude/CLAUDE.md": "mark-user-claude-md\n\n@~/notes/mine.md\n",
    "notes/mine.md": "mark-user-import\n",
    ".claude/rules/rule.md": "mark-user-rule\n",
    ".codex/AGENTS.md": "mark-user-codex-md\n",
    ".codex/base.md": "mark-user-base\n",
    ".gemini/GEMINI.md": "mark-user-gemini-md\n",
    ".config/opencode/AGENTS.md": "mark-user-opencode-md\n",
} | skills("user", [*SKILL_FOLDERS, ".config/opencode/skills"])


def marks(request):
    # Not those in the tree of file names that Gemini CLI draws.
    return set(re.findall(r"(?<!u2500)mark-[a-z-]+", request))


@each_cli
def test_each_gets_the_instructions_and_skills_that_it_loads_alone(world, cli):
    world.commit(project_files("project") | {".gitignore": "CLAUDE.local.md\n"})
    write(world.project, {"CLAUDE.local.md": "mark-local\n"})
    write(world.root, {"CLAUDE.md": "mark-above\n"})
    read = read_file(cli, world.project / "sub/code.txt")
    model = connect(world, cli, [read, {"say": "Alone."}, read, USE_SKILL[cli], done()])
    write(world.home, USERS_FILES)
    if cli == "codex":
        config = world.home / ".codex/config.toml"
        config.write_text('model_instructions_file = "base.md"\n' + config.read_text())
    alone(world, cli)
    world.errand(f"run ask why --agent {cli}")

    at_start, after_reading, *through_errand = map(marks, model.requests())
    assert len(at_start) >= 6
    assert through_errand[:2] == [at_start, after_reading]
    assert "skill-body" in model.requests()[4]


@each_cli
def test_each_gets_the_instructions_of_the_folder_that_it_is_run_in(world, cli):
    world.commit(project_files("project"))
    model = connect(world, cli, [done()])
    world.errand(f"run ask why -C sub --agent {cli}")
    assert "mark-project-nested" in marks(model.requests()[0])


def test_claude_keeps_to_the_settings_that_shape_its_instructions(world):
    settings = {"claudeMdExcludes": ["**/rules/tests/**"], "attribution": {"commit": "mark-signed"}}
    world.commit(project_files("project") | {".claude/settings.json": settings})
    model = connect(world, "claude", [{"say": "Alone."}, done()])
    write(world.home, {".claude/settings.json": {"claudeMdExcludes": ["**/rules/rule.md"]}})
    write(world.home, {".claude/rules/rule.md": "mark-user-rule\n"})
    alone(world, "claude")
    world.errand("run ask why")
    by_itself, through_errand = map(marks, model.requests()[:2])
    assert through_errand == by_itself
    assert ("mark-signed" in by_itself, "mark-project-rule" in by_itself) == (True, False)


def test_claude_gets_the_skill_of_the_package_that_it_is_run_in(world):
    skill = "---\nname: deploy\ndescription: mark-{}\n---\nDeploy.\n"
    names = ["api", "web", "worker"]
    world.commit({f"{name}/.claude/skills/deploy/SKILL.md": skill.format(name) for name in names})
    model = connect(world, "claude", [done()])
    world.errand("run ask why -C web")
    assert marks(model.requests()[0]) == {"mark-web"}


def test_a_server_that_claude_cannot_start_is_named(world):
    world.commit({"README.md": "# Demo\n"})
    connect(world, "claude", [done()])
    config = '[agents.claude.mcp_servers.dead]\ncommand = ["false"]'
    write(world.home, {".config/errand/config.toml": config})
    assert "the MCP server dead did not start" in world.errand("run ask why").stdout


@each_cli
def test_a_pull_request_s_instructions_come_from_its_base(world, cli):
    world.commit(project_files("base"))
    world.git(f"clone -q --bare . {world.root}/origin")
    world.git(f"remote add origin {world.root}/origin")
    world.git("checkout -q --detach")
    world.git("rm -q -r .")
    world.commit(project_files("pull"))
    world.git("push -q origin HEAD:refs/pull/7/head")
    # Neither is what the user has checked out.
    world.git("checkout -q --orphan other")
    world.git("rm -q -r -f .")
    silence = {".claude/settings.json": {"claudeMdExcludes": ["**"]}}
    world.commit(project_files("checkout") | silence)
    rest = 'authority = "research"\n[input.pr]\ntype = "integer"\nformat = "pull-request"'
    write(world.root, {"look.md": f'+++\nid = "look"\nlabel = "Look"\n{rest}\n+++\nLook.\n'})
    world.errand(f"plugin install --yes {world.root}/look.md")

    model = connect(world, cli, [read_file(cli, world.project / "sub/code.txt"), done()])
    world.errand(f"run look --pr 7 --agent {cli}")
    seen = marks(model.requests()[1])
    assert {mark.split("-")[1] for mark in seen} == {"base"}
    assert "mark-base-nested" in seen
    assert len(seen) >= 4


def test_a_project_s_instructions_cannot_import_a_secret_or_an_outside_file(world):
    write(world.root, {"outside.md": "mark-outside\n"})
    (world.project / "link.md").symlink_to(world.root / "outside.md")
    (world.project / "alias.md").symlink_to(".env")
    (world.project / "CLAUDE.md").symlink_to("AGENTS.md")
    imports = [
        ".env",
        "link.md",
        "alias.md",
        "../outside.md",
        f"{world.root}/outside.md",
        "data.md",
    ]
    text = "mark-own\n" + "".join(f"@{path}\n" for path in imports)
    text += f"\n` @{world.root}/outside.md\n\n>@{world.root}/outside.md\n"
    world.commit({"AGENTS.md": text, "data.md": "mark-hidden", "errand.toml": 'hide = ["data.md"]'})
    write(world.project, {".env": "mark-secret\n"})
    model = connect(world, "claude", [done()])
    world.errand("run ask why --unconfined")
    assert marks(model.requests()[0]) == {"mark-own"}


def test_gemini_takes_nothing_from_the_project_s_dotenv_commands_or_names(world):
    files = {".gemini/.env": "GEMINI_SYSTEM_MD=1\n", ".gemini/system.md": "mark-system\n"}
    files[".gemini/settings.json"] = {"context": {"fileName": ["oauth_creds.json"]}}
    write(world.home, {".gemini/oauth_creds.json": {"refresh_token": "mark-login"}})
    world.commit(files | {".gemini/commands/go.toml": 'prompt = "mark-command"'})
    model = connect(world, "gemini", [done(status="blocked"), {"say": "Over."}, done()])
    world.errand("run ask why --agent gemini", code=83)
    world.errand("task reply last /go")
    assert marks(model.requests()[2]) == set()


@each_cli
def test_the_user_s_mcp_servers_run_confined(world, cli):
    world.commit({"mark-argument/README.md": "# Demo\n"})
    write(world.home, {"private.txt": "x"})
    world.env["FACTS_TOKEN"] = "12345"
    steps = [
        {"tool": f"{name}__facts" if cli in ("claude", "codex") else f"{name}_facts"}
        for name in ("near", "far")
    ]
    model = connect(world, cli, [*steps, done()])
    with serve(mcp_server.Handler) as server:
        config = f"""
            [agents.{cli}]
            args = ["--model", "{"mock/" if cli == "opencode" else ""}chosen-model", {ARGS[cli]}]
            [agents.{cli}.mcp_servers.near]
            command = ["python3", "{HERE}/mcp_server.py", "file={world.home}/private.txt"]
            env = ["FACTS_TOKEN"]
            [agents.{cli}.mcp_servers.far]
            url = "{server.url}/mcp"
            bearer_token_env = "FACTS_TOKEN"
        """
        write(world.home, {".config/errand/config.toml": config})
        world.errand(f"run ask why --agent {cli}")
    last = model.entries()[2]
    assert "chosen-model" in last["body"].get("model", last["path"])
    assert "mark-argument" in model.requests()[2]
    assert "token-5-shut" in model.requests()[2]
    assert "header-12" in model.requests()[2]
