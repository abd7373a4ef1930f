//! The `surefetch` command.

fn main() {
    surefetch_cli::main(std::env::args_os().collect())
}
