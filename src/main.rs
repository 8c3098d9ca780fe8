//! The kubeferry binary.

// A sync makes many small allocations, and the system's allocator spent a quarter of its CPU on them.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    kubeferry::main()
}
