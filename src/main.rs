use mimalloc::{MiMalloc, option_set, sys};

#[global_allocator]
static ALLOCATOR: MiMalloc = MiMalloc;

fn main() -> std::process::ExitCode {
    // By default, what has been freed stays resident for seconds. Giving it back sooner than this costs speed.
    option_set(sys::mi_option_purge_delay, 50);
    option_set(sys::mi_option_generic_collect, 500);
    fanfare::cli::main()
}
