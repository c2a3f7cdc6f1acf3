//! An HTTP server on loopback that keeps what it receives. One port speaks both plain HTTP and TLS, under any name.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose};
use rustls::server::{Acceptor, ServerConfig};
use serde_json::Value;

static AUTHORITY: LazyLock<CertifiedIssuer<'static, KeyPair>> = LazyLock::new(|| {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    params.distinguished_name.push(DnType::CommonName, "test authority");
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
});

pub fn authority_pem() -> String {
    AUTHORITY.pem()
}

#[derive(Clone, Debug)]
pub struct Received {
    pub tls: bool,
    /// The client's end, which tells one connection from another.
    pub peer: SocketAddr,
    pub method: String,
    /// The path and the query.
    pub target: String,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Received {
    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(header, _)| header == name).map(|(_, value)| value.as_str())
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

type RawReply = Box<dyn FnOnce(&mut dyn Write) -> io::Result<()>>;

pub enum Reply {
    Whole {
        status: u16,
        headers: Vec<(String, String)>,
        chunks: Vec<Vec<u8>>,
    },
    /// Writes what it likes, and then the connection closes.
    Raw(RawReply),
    /// Says nothing until the client goes away.
    Hang,
}

impl Reply {
    pub fn new(status: u16, body: impl AsRef<[u8]>) -> Self {
        Self::Whole { status, headers: Vec::new(), chunks: vec![body.as_ref().to_vec()] }
    }

    pub fn ok(body: impl AsRef<[u8]>) -> Self {
        Self::new(200, body)
    }

    pub fn json(status: u16, body: &Value) -> Self {
        Self::new(status, body.to_string()).header("content-type", "application/json")
    }

    /// More than one chunk goes out in chunked encoding, each flushed alone.
    pub fn chunks(chunks: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        Self::Whole {
            status: 200,
            headers: Vec::new(),
            chunks: chunks.into_iter().map(|chunk| chunk.as_ref().to_vec()).collect(),
        }
    }

    pub fn raw(write: impl FnOnce(&mut dyn Write) -> io::Result<()> + 'static) -> Self {
        Self::Raw(Box::new(write))
    }

    /// Closes the connection without a word.
    pub fn hang_up() -> Self {
        Self::raw(|_| Ok(()))
    }

    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        if let Self::Whole { headers, .. } = &mut self {
            headers.push((name.to_owned(), value.to_string()));
        }
        self
    }
}

struct Shared {
    answer: Box<dyn Fn(&Received) -> Reply + Send + Sync>,
    received: Mutex<Vec<Received>>,
    stopped: AtomicBool,
}

pub struct Server {
    pub address: SocketAddr,
    shared: Arc<Shared>,
}

impl Server {
    pub fn start(answer: impl Fn(&Received) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let shared = Arc::new(Shared { answer: Box::new(answer), received: Mutex::default(), stopped: false.into() });
        let server = Self { address: listener.local_addr().unwrap(), shared: shared.clone() };
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !shared.stopped.load(Ordering::SeqCst)) {
                let shared = shared.clone();
                std::thread::spawn(move || connection(stream, &shared));
            }
        });
        server
    }

    /// Over plain HTTP, with no closing slash.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Lines for the config's `hosts:` that send these names here.
    pub fn hosts(&self, names: &[&str]) -> String {
        names.iter().map(|name| format!("  \"{name}\": {{ connect-to: \"{}\" }}\n", self.address)).collect()
    }

    pub fn received(&self) -> Vec<Received> {
        self.shared.received.lock().unwrap().clone()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shared.stopped.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(self.address);
    }
}

fn connection(mut stream: TcpStream, shared: &Shared) -> io::Result<()> {
    const TLS_HANDSHAKE: u8 = 22;
    stream.set_nodelay(true)?;
    let (peer, mut first) = (stream.peer_addr()?, [0]);
    if stream.peek(&mut first)? == 0 || first != [TLS_HANDSHAKE] {
        return converse(stream, false, peer, shared);
    }
    let mut acceptor = Acceptor::default();
    let accepted = loop {
        if acceptor.read_tls(&mut stream)? == 0 {
            return Ok(());
        }
        if let Some(accepted) = acceptor.accept().map_err(|(error, _)| io::Error::other(error))? {
            break accepted;
        }
    };
    let name = accepted.client_hello().server_name().unwrap_or("127.0.0.1").to_owned();
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::new([name]).unwrap().signed_by(&key, &AUTHORITY).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate.into()], key.into())
        .unwrap();
    let session = accepted.into_connection(Arc::new(config)).map_err(|(error, _)| io::Error::other(error))?;
    converse(rustls::StreamOwned::new(session, stream), true, peer, shared)
}

fn converse(stream: impl Read + Write, tls: bool, peer: SocketAddr, shared: &Shared) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    while let Some(request) = read_request(&mut stream, tls, peer)? {
        shared.received.lock().unwrap().push(request.clone());
        let (status, headers, chunks) = match (shared.answer)(&request) {
            Reply::Whole { status, headers, chunks } => (status, headers, chunks),
            Reply::Raw(write) => return write(stream.get_mut()).and_then(|()| stream.get_mut().flush()),
            Reply::Hang => return io::copy(&mut stream, &mut io::sink()).map(drop),
        };
        let mut head = format!(
            "HTTP/1.1 {status} {}\r\n",
            hyper::StatusCode::from_u16(status).unwrap().canonical_reason().unwrap_or("")
        );
        head.extend(headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
        let mut pieces = match &chunks[..] {
            [body] => vec![format!("{head}content-length: {}\r\n\r\n", body.len()).into_bytes(), body.clone()],
            _ => {
                let framed = chunks.iter().filter(|chunk| !chunk.is_empty()).map(Vec::as_slice).chain([&b""[..]]);
                let framed = framed.map(|chunk| [format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat());
                [format!("{head}transfer-encoding: chunked\r\n\r\n").into_bytes()].into_iter().chain(framed).collect()
            }
        };
        if request.method == "HEAD" {
            pieces.truncate(1);
        }
        for piece in pieces {
            stream.get_mut().write_all(&piece)?;
            stream.get_mut().flush()?;
        }
    }
    Ok(())
}

fn read_request(
    stream: &mut BufReader<impl Read + Write>,
    tls: bool,
    peer: SocketAddr,
) -> io::Result<Option<Received>> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        if stream.read_until(b'\n', &mut head)? == 0 {
            return Ok(None);
        }
    }
    let mut slots = [httparse::EMPTY_HEADER; 100];
    let mut parsed = httparse::Request::new(&mut slots);
    parsed.parse(&head).map_err(io::Error::other)?;
    let headers =
        parsed.headers.iter().map(|header| (header.name.to_lowercase(), String::from_utf8_lossy(header.value).into()));
    let (method, target) = (parsed.method.unwrap().to_owned(), parsed.path.unwrap().to_owned());
    let mut request = Received { tls, peer, method, target, headers: headers.collect(), body: Vec::new() };
    if request.header("expect").is_some() {
        stream.get_mut().write_all(b"HTTP/1.1 100 Continue\r\n\r\n")?;
    }
    if request.header("transfer-encoding").is_none() {
        request.body = vec![0; request.header("content-length").map_or(0, |length| length.parse().unwrap())];
        stream.read_exact(&mut request.body)?;
        return Ok(Some(request));
    }
    loop {
        let mut line = String::new();
        stream.read_line(&mut line)?;
        let mut chunk = vec![0; usize::from_str_radix(line.trim(), 16).map_err(io::Error::other)? + 2];
        stream.read_exact(&mut chunk)?;
        request.body.extend(&chunk[..chunk.len() - 2]);
        if chunk.len() == 2 {
            return Ok(Some(request));
        }
    }
}
