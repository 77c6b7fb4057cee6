// A stream is parsed on one thread and freed on another, which glibc's allocator makes take turns.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    errand::cli::main()
}
