//! `secretcurl`: the real curl, with placeholders that the broker fills.

pub fn main() -> std::process::ExitCode {
    todo!()
}
