//! The kubeferry binary.

// A sync makes many small allocations, and the system's allocator spent a quarter of its CPU on them.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The allocator gives freed memory back only in the course of further work, so an idle daemon would keep it.
fn return_memory() {
    loop {
        std::thread::sleep(std::time::Duration::from_secs(5));
        mimalloc::collect(true);
    }
}

fn main() -> std::process::ExitCode {
    // Without that thread all else still works.
    _ = std::thread::Builder::new().spawn(return_memory);
    kubeferry::main()
}
