fn main() -> std::process::ExitCode {
    trefoil_gateway::cli::main()
}
