//! The kubeferry binary.

fn main() -> std::process::ExitCode {
    kubeferry::main()
}
