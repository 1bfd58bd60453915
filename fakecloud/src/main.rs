fn main() -> std::process::ExitCode {
    fakecloud::main(std::env::args_os())
}
