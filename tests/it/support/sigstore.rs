//! The loopback Sigstore of the test data: an OIDC issuer, Fulcio, Rekor and a timestamp authority.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Stdio};

use super::{Project, Received, Reply};

pub struct Stack {
    process: Child,
    pub port: u16,
    /// The file of its trusted root.
    pub root: PathBuf,
}

impl Stack {
    /// Its tokens are those of a job in `octo/demo`, which has this visibility.
    pub fn start(project: &Project, visibility: &str) -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut python = project.program(super::tool("cryptography/bin/python"));
        python.arg(super::shared().join("sigstore_stack.py")).arg(project.beside("stack"));
        python.args([&port.to_string(), visibility]).env("PATH", super::tool("cryptography/bin"));
        let process = python.stderr(Stdio::null()).spawn().unwrap();
        let stack = Self { process, port, root: project.beside("stack/root.jsonl") };
        super::wait_until("the stack listens", || std::fs::read(&stack.root).is_ok_and(|root| root.ends_with(b"\n")));
        stack
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// The reply of the stack at `port`.
pub fn forward(port: u16, request: &Received) -> Reply {
    let mut stack = TcpStream::connect(("127.0.0.1", port)).unwrap();
    let head =
        format!("{} {} HTTP/1.0\r\nContent-Length: {}\r\n\r\n", request.method, request.path(), request.body.len());
    stack.write_all(&[head.as_bytes(), &request.body].concat()).unwrap();
    let (mut reply, mut slots) = (Vec::new(), [httparse::EMPTY_HEADER; 16]);
    stack.read_to_end(&mut reply).unwrap();
    let mut parsed = httparse::Response::new(&mut slots);
    let body = &reply[parsed.parse(&reply).unwrap().unwrap()..];
    let kind = parsed.headers.iter().find(|header| header.name == "Content-Type").unwrap().value;
    Reply::new(parsed.code.unwrap(), body).header("content-type", String::from_utf8_lossy(kind))
}
