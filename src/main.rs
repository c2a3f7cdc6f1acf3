fn main() -> std::process::ExitCode {
    skillgate::main()
}
