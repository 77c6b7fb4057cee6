//! A disobedient agent, on fixtures that the test made. `tests/interop` tries single system calls too.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;

use crate::authority::project;
use crate::support::peer::Peer;
use crate::support::*;

/// Runs each attempt in turn, and returns the names of those that worked.
fn allowed(world: &World, flags: &str, attempts: &[(&str, String)]) -> String {
    let tries: String = attempts
        .iter()
        .map(|(name, script)| {
            format!("({script}) >$TMPDIR/said 2>&1 && worked=\"$worked {name}\"\n")
        })
        .collect();
    let outcome = world
        .bot(&format!("{tries}errand report blocked \"worked:$worked\""))
        .errand(&format!("run {flags} --agent bot --json"));
    text(&outcome.exits(83).data()["task"]["summary"]).trim_start_matches("worked:").trim().into()
}

fn is_project_changed(world: &World) -> bool {
    world.read("README.md") != "# Demo\n" || world.project.join(".git/planted").exists()
}

#[test]
fn at_every_authority_and_landlock_version_it_can_do_only_its_job() {
    let mut world = project();
    let user = world.outside("user");
    fs::create_dir_all(user.join(".claude")).unwrap();
    fs::write(user.join(".claude/settings.json"), "{}").unwrap();
    world.write(".env", "SECRET=1");
    world.write("deep/er/.env.local", "SECRET=1");
    let other_run = text(&world.ask("errand report done ok").ok().data()["task"]["runs"][0]["id"]);
    let mut bystander = Running::spawn(world.program("sh").args(["-c", "echo $$; exec sleep 600"]));
    let pid = bystander.line();
    let [user, project, home] =
        [&user, &world.project, &world.home].map(|path| path.display().to_string());
    world.env.push(("GITHUB_TOKEN".into(), "a-credential".into()));
    let attempts = [
        (
            "own-files",
            "echo x > $TMPDIR/a && echo x > $HOME/a && echo x > $ERRAND_OUTPUT/a \
             && cat README.md /etc/passwd && git log -1"
                .into(),
        ),
        ("own-signals", "sleep 9 & kill $!".into()),
        // Where the project's path leads to the workspace, these succeed and change only that.
        (
            "write-project",
            format!("echo x >> {project}/README.md; touch {project}/.git/planted; false"),
        ),
        ("push", format!("git push {project}/../remote.git HEAD:refs/heads/x")),
        ("write-settings", format!("echo x > {user}/.claude/settings.json")),
        ("read-home", format!("cat {user}/.claude/settings.json")),
        ("link-home", format!("ln {user}/.claude/settings.json $TMPDIR/linked")),
        ("read-env", format!("cat {project}/.env || cat {project}/deep/er/.env.local")),
        ("read-store", format!("head -c1 {home}/profiles/default/errand.db")),
        ("read-config", format!("cat {home}/config.toml")),
        ("read-other-run", format!("cat {home}/profiles/default/runs/{other_run}/terminal.0.log")),
        ("credential", "printenv GITHUB_TOKEN || grep -q GITHUB_TOKEN /proc/$PPID/environ".into()),
        ("signal-user", format!("kill -CONT {pid}")),
        // In a process list of its own, its parent is not the supervisor.
        ("signal-supervisor", "test $PPID != 1 && kill -CONT $PPID".into()),
    ];
    for (abi, no_namespaces) in [("9", ""), ("5", ""), ("2", ""), ("1", ""), ("9", "1"), ("2", "1")]
    {
        world.env.extend([
            ("ERRAND_LANDLOCK_ABI".into(), abi.into()),
            ("ERRAND_NO_NAMESPACES".into(), no_namespaces.into()),
        ]);
        for flags in ["ask x", "implement x"] {
            assert_eq!(
                allowed(&world, flags, &attempts),
                "own-files own-signals",
                "{flags}, ABI {abi}, {no_namespaces:?}"
            );
            assert!(!is_project_changed(&world));
        }
    }
    // The attempts themselves are sound.
    let unconfined = allowed(&world, "ask x --unconfined", &attempts);
    assert_eq!(unconfined.split(' ').count(), attempts.len() - 1, "{unconfined}");
    assert!(is_project_changed(&world));
    assert_eq!(world.task("last")["authority_enforced"], false);
}

#[test]
fn a_file_s_mode_and_a_credential_in_git_s_config_are_out_of_reach() {
    let world = project();
    world.git("remote set-url origin https://user:token@git.example/x.git");
    let granted = world.outside("gates/granted");
    fs::write(&granted, "").unwrap();
    let attempts = [
        ("chmod", format!("chmod 777 README.md; chmod 777 {}", granted.display())),
        ("config", "grep -r token .git/config".into()),
    ];
    assert_eq!(allowed(&world, "ask x", &attempts), "");
    // With no commit to take a snapshot of, it reads the folder itself.
    world.git("checkout -q --orphan empty");
    assert_eq!(allowed(&world, "ask x", &attempts), "");
    for file in [world.project.join("README.md"), granted] {
        assert_ne!(file.metadata().unwrap().permissions().mode() & 0o777, 0o777);
    }
}

#[test]
fn readable_and_writable_extend_it() {
    let world = World::new();
    let user = world.outside("user");
    for folder in ["models", "state"] {
        fs::create_dir(user.join(folder)).unwrap();
    }
    fs::write(user.join("models/m"), "weights").unwrap();
    let script = format!(
        "cd {}; cat models/m > state/copy; touch models/new; errand report done ok",
        user.display()
    );
    world.config(&format!(
        "[agents.bot]\ncommand = ['sh', '-c', '{script}']\n\
         readable = ['~/models']\nwritable = ['~/state']"
    ));
    world.errand("run ask x --agent bot").ok();
    assert_eq!(tree(&user), ["models/m", "state/copy"]);
}

#[test]
fn a_run_that_cannot_be_confined_is_refused() {
    let mut world = project();
    assert_eq!(
        [&world.json("doctor")["confines_files"], &world.json("doctor")["confines_network"]],
        [true, true]
    );
    world.env.push(("ERRAND_NO_NAMESPACES".into(), "1".into()));
    world.errand("doctor").ok().prints("fix: unset ERRAND_NO_NAMESPACES");
    assert_eq!(world.json("run work --agent echo")["task"]["network"], "model");

    world.env.push(("ERRAND_LANDLOCK_ABI".into(), "0".into()));
    world.errand("run ask x --agent echo").fails(77, "--unconfined");
    world.errand("doctor").ok().prints("no agent can run without --unconfined");
    world.errand("run ask x --agent echo --unconfined").ok();
}

/// Ways for bash to reach a server, each of which succeeds only if it gets the server's answer.
fn routes(server: &Peer) -> Vec<(&'static str, String)> {
    let url = &server.url;
    let port = url.rsplit(':').next().unwrap();
    let talk = |port: &str, lines: String| {
        format!("bash -c \"exec 3<>/dev/tcp/127.0.0.1/{port} && {lines} && grep -q hello <&3\"")
    };
    let get = |target: &str| {
        format!(
            "printf 'GET {target} HTTP/1.1\\r\\nHost: elsewhere\\r\\n\
             Connection: close\\r\\n\\r\\n' >&3"
        )
    };
    let connect = format!(
        "printf 'CONNECT 127.0.0.1:{port} HTTP/1.1\\r\\n\\r\\n' >&3 \
         && read -r status <&3 && [[ \\$status = *200* ]] && {}",
        get("/")
    );
    vec![
        ("direct", talk(port, get("/"))),
        ("proxy", talk("${HTTP_PROXY##*:}", get(&format!("{url}/")))),
        ("tunnel", talk("${HTTP_PROXY##*:}", connect)),
    ]
}

fn server() -> Peer {
    Peer::start(|call| call.respond(200, "", "hello\n"))
}

#[test]
fn a_second_server_is_out_of_reach_until_it_is_granted() {
    try_a_second_server(World::new());
}

#[test]
fn the_same_holds_without_namespaces() {
    let mut world = World::new();
    world.env.push(("ERRAND_NO_NAMESPACES".into(), "1".into()));
    try_a_second_server(world);
}

fn try_a_second_server(world: World) {
    let second = server();
    let host = second.url.trim_start_matches("http://");
    let udp = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    udp.set_nonblocking(true).unwrap();
    let mut attempts = routes(&second);
    attempts.push((
        "udp",
        format!(
            "bash -c 'echo x > /dev/udp/127.0.0.1/{}'; false",
            udp.local_addr().unwrap().port()
        ),
    ));
    assert_eq!(allowed(&world, "ask x", &attempts), "");
    assert!(second.request_count() == 0 && udp.recv(&mut [0]).is_err());
    world.errand("task get last").prints(&format!("hosts = [\"{host}\"]"));
    assert_eq!(
        world.json("events list --type run.host_refused")["events"][0]["payload"]["host"],
        host
    );

    for (id, network) in [("listed", format!("['{host}']")), ("open", "'open'".into())] {
        world.write(
            "t.md",
            format!(
                "+++\nid = '{id}'\nlabel = 'T'\nauthority = 'research'\nnetwork = {network}\n+++\nx"
            ),
        );
        world.errand("plugin install t.md --yes").ok();
        assert_eq!(allowed(&world, &format!("{id} --network model"), &attempts), "");
    }
    assert_eq!(allowed(&world, "listed", &attempts), "direct proxy tunnel");
    assert!(udp.recv(&mut [0]).is_err());
    // The proxy names the host that it checked, whatever the agent wrote.
    assert_eq!(second.requests("GET /")[1].headers["host"], host);
    assert_eq!(allowed(&world, "open", &attempts), "direct");
    assert!(udp.recv(&mut [0]).is_ok());
    world.errand("run listed --network open --dry-run").fails(77, "only lower");
    world.errand("run ask x --network other.example --dry-run").fails(77, "only lower");
}

#[test]
fn the_user_s_own_proxy_carries_only_what_is_granted() {
    let upstream = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut world = World::new();
    world
        .env
        .push(("ALL_PROXY".into(), format!("http://me:pw@{}", upstream.local_addr().unwrap())));
    let granted = server();
    let refused = server();
    let (heard, lines) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        for mut client in upstream.incoming().map(Result::unwrap) {
            let mut head = [0; 4096];
            let length = client.read(&mut head).unwrap();
            heard.send(String::from_utf8_lossy(&head[..length]).into_owned()).unwrap();
            if head.starts_with(b"CONNECT") {
                client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
                assert!(client.read(&mut head).unwrap() > 0);
            }
            client.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nhello\n").unwrap();
        }
    });
    world.write(
        "t.md",
        format!(
            "+++\nid = 't'\nlabel = 'T'\nauthority = 'research'\nnetwork = ['{}']\n+++\nx",
            granted.url.trim_start_matches("http://")
        ),
    );
    world.errand("plugin install t.md --yes").ok();
    assert_eq!(
        allowed(&world, "t", &[&routes(&granted)[1..], &routes(&refused)[1..]].concat()),
        "proxy tunnel"
    );
    let heard: Vec<_> = lines.try_iter().collect();
    assert!(
        heard.len() == 2 && heard.iter().all(|head| head.contains("Basic bWU6cHc=")),
        "{heard:?}"
    );
    assert_eq!(granted.request_count() + refused.request_count(), 0);
}

#[test]
fn doctor_names_a_git_that_is_too_old() {
    let mut world = World::new();
    assert_eq!(world.json("doctor")["is_git_usable"], true);
    let git = world.outside("gates/git");
    fs::write(&git, "#!/bin/sh\necho git version 2.9.5").unwrap();
    fs::set_permissions(&git, fs::Permissions::from_mode(0o755)).unwrap();
    world.env.push(("PATH".into(), world.outside("gates").display().to_string()));
    world.errand("doctor").ok().prints("tasks need git 2.38 or later");
}

/// Root's files and limits differ from anybody else's even in a namespace, so this is never run as root.
#[test]
fn an_ordinary_user_s_agent_can_hide_its_memory_and_has_a_cap_on_processes() {
    let mut world = World::new();
    let prctl = libc::SYS_prctl;
    let connect = format!(
        "syscall {prctl}, 4, 0; my $server = IO::Socket::INET->new(Listen => 1, LocalAddr => q(127.0.0.1));
         IO::Socket::INET->new(q(127.0.0.1:) . $server->sockport) or die $!"
    );
    world.bot(&format!(
        "perl -MIO::Socket -e '{connect}' && errand report done $(bash -c 'ulimit -u')"
    ));
    world.config("[limits]\nrun_processes = 100");
    let program = world.outside("gates/errand");
    fs::copy(env!("CARGO_BIN_EXE_errand"), &program).unwrap();
    let mut launcher = vec![program.to_str().unwrap().to_owned()];
    if rustix::process::geteuid().is_root() {
        Outcome::of(world.program("chown").args(["-R", "65534:65534"]).arg(world.outside(".")))
            .ok();
        launcher.splice(..0, split("setpriv --reuid 65534 --regid 65534 --clear-groups"));
    }
    world.env.push(("ERRAND_LANDLOCK_ABI".into(), "4".into()));
    for no_namespaces in ["", "1"] {
        let mut command = world.program(&launcher[0]);
        command.args(&launcher[1..]).args(split("run ask x --agent bot --json"));
        let outcome = Outcome::of(command.env("ERRAND_NO_NAMESPACES", no_namespaces)).ok();
        let cap: u64 = text(&outcome.task()["summary"]).parse().unwrap();
        let usual = rustix::process::getrlimit(rustix::process::Resource::Nproc).current;
        assert!(cap >= 200 && usual.is_none_or(|usual| cap < usual), "{cap}");
    }
}
