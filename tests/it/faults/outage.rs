//! The faults that any service can have, and a stand-in that has one from a chosen moment on.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use tokio::net::TcpSocket;

use crate::support::{Received, Reply, Server, wait_until};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Hang,
    Refuse,
    /// It does what is asked, and half of its reply arrives.
    Drop,
    /// Status 200, with a body that means nothing.
    Garbage,
    TooMany,
    Broken,
}

pub const FAULTS: [Fault; 6] = [Fault::Hang, Fault::Refuse, Fault::Drop, Fault::Garbage, Fault::TooMany, Fault::Broken];

impl Fault {
    /// Each body quotes the request's credentials, as a careless server's does.
    fn reply(self, request: &Received, healthy: impl FnOnce() -> Reply) -> Reply {
        let echo = format!("{} {:?}", request.target, request.headers);
        match self {
            Self::Hang => Reply::Hang,
            Self::Refuse => Reply::hang_up(),
            Self::Drop => halved(healthy()),
            Self::Garbage => Reply::ok([b"\0\xff\x1b[2J<html>{[", echo.as_bytes()].concat()),
            Self::TooMany => Reply::new(429, echo).header("retry-after", 0),
            Self::Broken => Reply::new(500, echo),
        }
    }
}

fn halved(reply: Reply) -> Reply {
    let Reply::Whole { status, headers, chunks } = reply else { panic!("a healthy reply is whole") };
    let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let body = chunks.concat();
    Reply::raw(move |client| {
        write!(client, "HTTP/1.1 {status} \r\n{headers}content-length: {}\r\n\r\n", body.len())?;
        client.write_all(&body[..body.len() / 2])
    })
}

pub struct Outage {
    pub address: SocketAddr,
    /// Absent for the run that shows how things go when nothing fails.
    pub fault: Option<Fault>,
    server: Mutex<Option<Server>>,
    /// Bound and not listening, so that no other test is given the port.
    closed: TcpSocket,
    seen: Arc<Seen>,
}

#[derive(Default)]
struct Seen {
    has_begun: AtomicBool,
    met: AtomicUsize,
    credentials: Mutex<Vec<String>>,
}

impl Outage {
    pub fn of(fault: Option<Fault>, healthy: impl Fn(&Received) -> Reply + Send + Sync + 'static) -> Self {
        Self::of_some(fault, |_| true, healthy)
    }

    /// Only the requests that are `struck` meet the fault, unless it is a closed port.
    pub fn of_some(
        fault: Option<Fault>,
        struck: fn(&Received) -> bool,
        healthy: impl Fn(&Received) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let seen = Arc::new(Seen::default());
        let shared = seen.clone();
        let server = Server::start(move |request| {
            let credential = request.header("authorization").and_then(|value| value.rsplit(' ').next());
            shared.credentials.lock().unwrap().extend(credential.map(str::to_owned));
            // A connection that stayed open would outlast the closing of the port.
            let healthy = || healthy(request).header("connection", "close");
            if !(shared.has_begun.load(SeqCst) && struck(request)) {
                return healthy();
            }
            shared.met.fetch_add(1, SeqCst);
            fault.map_or_else(healthy, |fault| fault.reply(request, healthy))
        });
        Self { address: server.address, fault, server: Some(server).into(), closed: TcpSocket::new_v4().unwrap(), seen }
    }

    pub fn begin(&self) {
        if !self.seen.has_begun.swap(true, SeqCst) && self.fault == Some(Fault::Refuse) {
            self.server.lock().unwrap().take();
            self.closed.set_reuseaddr(true).unwrap();
            wait_until("the port closes", || self.closed.bind(self.address).is_ok());
        }
    }

    /// How many requests have met it. A closed port cannot count them.
    pub fn met(&self) -> usize {
        self.seen.met.load(SeqCst)
    }

    pub fn is_reached(&self) -> bool {
        self.met() > 0 || self.fault == Some(Fault::Refuse) && self.seen.has_begun.load(SeqCst)
    }

    /// As they travelled, which may be encoded.
    pub fn credentials(&self) -> Vec<String> {
        let mut credentials = self.seen.credentials.lock().unwrap().clone();
        credentials.dedup();
        credentials
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}
