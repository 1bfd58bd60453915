use std::process::ExitCode;

fn main() -> ExitCode {
    capi_conformance::main(std::env::args_os())
}
