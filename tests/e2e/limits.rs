//! A plugin that runs away is stopped, and nothing is launched or written.

use crate::support::*;

#[test]
fn a_builder_that_loops_or_sleeps_runs_out_of_time() {
    let world = World::with_unruly();
    world.config("[limits]\nbrief_time = '200ms'");
    for act in ["loop", "sleep", "log"] {
        world
            .errand(&format!("run unruly --act {act} --agent echo"))
            .fails(70, "ran out of time (the limit is 200ms)");
    }
    world.assert_nothing_launched();
}

#[test]
fn a_builder_that_traps_or_hoards_is_stopped() {
    let world = World::with_unruly();
    for (act, cause) in [
        ("trap", "trapped on request"),
        ("memory", "too much memory (the limit is 256 MiB)"),
        ("big-brief", "brief is too large (the limit is 1 MiB)"),
        ("handles --arg README.md", "more than 512 handles"),
        ("steps", "at most 32 steps"),
        ("some-new-code --arg why", "why"),
    ] {
        world.errand(&format!("run unruly --act {act} --agent echo")).fails(70, cause);
    }
    world.assert_nothing_launched();
}

#[test]
fn the_config_raises_a_limit() {
    let world = World::with_unruly();
    world.config("[limits]\nbrief_mib = 3");
    world.errand("run unruly --act big-brief --agent echo").ok();
}

#[test]
fn compiling_and_size_have_limits() {
    let world = World::new();
    std::fs::remove_file(world.home.join("cache")).unwrap();
    world.config("[limits]\ncompile_time = '0s'\ncomponent_mib = 1");
    world.errand("run review --dry-run").fails(70, "compiling it took too long");
    world.write("big.wasm", vec![0; 2 << 20]);
    world.errand("plugin install big.wasm --yes").fails(64, "larger than the limit");
}

#[test]
fn a_failed_export_leaves_the_folder_as_it_was() {
    let world = World::with_unruly();
    world.errand("run ask x --agent echo").ok();
    world.config("[limits]\nexport_mib = 2\nexport_files = 20\nexport_time = '1s'");
    world.write("kept/mine", "");
    for (option, code, cause) in [
        ("loop", 70, "ran out of time"),
        ("trap", 70, "crashed"),
        ("flood", 70, "wrote too much"),
        ("ignore-quota", 70, "wrote too much"),
        ("many-files", 70, "too many files"),
        ("read --option arg=README.md", 77, "cannot read the project"),
        ("create --option arg=../escape", 77, "not a plain relative path"),
        ("create --option arg=/tmp/escape", 77, "not a plain relative path"),
        ("create --option arg=.git/hooks/pre-commit", 77, "hidden"),
        ("create --option arg=first.txt", 64, "clashes"),
        ("create --option arg=first.txt/below", 64, "clashes"),
    ] {
        for folder in ["kept", "kept/new/deep"] {
            let export = format!(
                "task artifact export last --format unruly --output-dir {folder} \
                 --option act={option}"
            );
            world.errand(&export).fails(code, cause);
            assert_eq!(tree(&world.project.join("kept")), ["mine"]);
        }
    }
}

#[test]
fn many_memories_count_together() {
    use wasm_encoder::{ComponentSection, InstanceSection, ModuleArg, RawSection};
    use wasmtime::wasmparser::{Parser, Payload};

    let mut bytes = std::fs::read(fixture("unruly.wasm")).unwrap();
    let sections = Parser::new(0).parse_all(&bytes).map(Result::unwrap);
    let modules =
        sections.filter(|section| matches!(section, Payload::ModuleSection { .. })).count();
    // Five memories of 64 MiB, each well within the limit.
    let hoarder = wat::parse_str(format!("(module {})", "(memory 1024)".repeat(5))).unwrap();
    RawSection { id: 1, data: &hoarder }.append_to_component(&mut bytes);
    InstanceSection::new()
        .instantiate(modules as u32, [("", ModuleArg::Instance(0)); 0])
        .append_to_component(&mut bytes);

    let world = World::new();
    world.write("hoarder.wasm", bytes);
    world.errand("plugin install hoarder.wasm --yes").ok();
    world.errand("run unruly --act payload --agent echo").fails(70, "too much memory");
    world.assert_nothing_launched();
}
