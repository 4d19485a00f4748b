fn main() -> std::process::ExitCode {
    promprune::cli::main()
}
