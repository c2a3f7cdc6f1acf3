//! How a helper in the sandbox reaches the runner.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use serde::de::DeserializeOwned;

use super::layout::PROXY_PORT;

pub fn connect() -> io::Result<TcpStream> {
    TcpStream::connect((Ipv4Addr::LOCALHOST, PROXY_PORT))
}

/// The JSON that answers `request`. It is of HTTP/1.0, so the reply is not chunked and ends with the connection.
pub fn ask<T: DeserializeOwned>(request: &str) -> io::Result<T> {
    let (mut broker, mut reply) = (connect()?, String::new());
    broker.write_all(request.as_bytes())?;
    broker.read_to_string(&mut reply)?;
    Ok(serde_json::from_str(reply.split_once("\r\n\r\n").unwrap_or_default().1)?)
}
