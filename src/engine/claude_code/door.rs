//! The one socket that leads out of Claude Code's sandbox. It takes HTTP and lines of JSON-RPC, and decides nothing.

use std::io;

use bytes::Bytes;
use futures_util::TryStreamExt;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio_util::codec::{FramedRead, LinesCodec};

use crate::error::{Context, Result};

/// The Messages API takes no larger request.
const MAX_MESSAGE: usize = 32 << 20;
const MAX_CONNECTIONS: usize = 16;

pub enum Knock {
    Http(Request<Bytes>, oneshot::Sender<Response<String>>),
    /// A notification gets no answer.
    Mcp(Value, oneshot::Sender<Option<Value>>),
}

/// Dropping it closes every connection.
pub struct Door {
    listener: TcpListener,
    connections: JoinSet<io::Result<()>>,
    knocks: (mpsc::Sender<Knock>, mpsc::Receiver<Knock>),
}

impl Door {
    pub fn open(listener: std::net::TcpListener) -> Result<Self> {
        let listener = TcpListener::from_std(listener).context("cannot listen in the sandbox")?;
        Ok(Self { listener, connections: JoinSet::new(), knocks: mpsc::channel(1) })
    }

    /// It loses nothing if it is dropped at an await.
    pub async fn next(&mut self) -> Knock {
        loop {
            tokio::select! {
                Some(knock) = self.knocks.1.recv() => return knock,
                Ok((wire, _)) = self.listener.accept(), if self.connections.len() < MAX_CONNECTIONS => {
                    self.connections.spawn(serve(wire, self.knocks.0.clone()));
                }
                Some(_) = self.connections.join_next() => {}
            }
        }
    }
}

async fn serve(mut wire: TcpStream, knocks: mpsc::Sender<Knock>) -> io::Result<()> {
    wire.set_nodelay(true)?;
    let mut first = [0];
    wire.peek(&mut first).await?;
    if first != *b"{" {
        let service = hyper::service::service_fn(|request| http(request, knocks.clone()));
        let serving = hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(wire), service);
        return serving.await.map_err(io::Error::other);
    }
    let (reader, mut writer) = wire.split();
    let mut lines = FramedRead::new(reader, LinesCodec::new_with_max_length(MAX_MESSAGE));
    while let Some(line) = lines.try_next().await.map_err(io::Error::other)? {
        let message = serde_json::from_str(&line)?;
        if let Some(answer) = ask(&knocks, |answer| Knock::Mcp(message, answer)).await? {
            writer.write_all(format!("{answer}\n").as_bytes()).await?;
        }
    }
    Ok(())
}

async fn http(request: Request<Incoming>, knocks: mpsc::Sender<Knock>) -> io::Result<Response<String>> {
    let (parts, body) = request.into_parts();
    let body = Limited::new(body, MAX_MESSAGE).collect().await.map_err(io::Error::other)?.to_bytes();
    ask(&knocks, |answer| Knock::Http(Request::from_parts(parts, body), answer)).await
}

async fn ask<T>(knocks: &mpsc::Sender<Knock>, knock: impl FnOnce(oneshot::Sender<T>) -> Knock) -> io::Result<T> {
    let (answer, answered) = oneshot::channel();
    knocks.send(knock(answer)).await.map_err(|_| io::ErrorKind::BrokenPipe)?;
    answered.await.map_err(io::Error::other)
}
