//! The sandbox's side: HTTP proxy requests, tunnels and TLS. It decides nothing, and hands each request to `send`.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Method, Request, Response, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader};
use tokio::net::TcpListener;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_rustls::LazyConfigAcceptor;
use url::Url;

use super::canonical::{self, MAX_BODY, host_mismatch, malformed, too_large};
use super::inject::{self, Injector};
use super::{Body, Broker, Caller, Courier, Miss};
use crate::finding::Finding;
use crate::http::call::{self, Note, NoteKind};

/// More wait their turn. Each may need two of the runner's files.
const MAX_CONNECTIONS: usize = 256;
const TLS_HANDSHAKE: u8 = 22;

trait Wire: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Wire for T {}

/// What is known of a connection so far.
#[derive(Clone)]
struct Connection {
    broker: Broker,
    courier: Arc<dyn Courier>,
    /// Bytes of request bodies that all connections may hold at once.
    memory: Arc<Semaphore>,
    _slot: Arc<OwnedSemaphorePermit>,
    /// The host and port of its CONNECT.
    tunnel: Option<String>,
    tls: bool,
    server_name: Option<String>,
    /// Present for a trusted caller. It is empty for one that asks for no notes.
    call: Option<String>,
}

pub async fn accept(broker: Broker, courier: Arc<dyn Courier>, listener: TcpListener) {
    let (slots, memory) = (Arc::new(Semaphore::new(MAX_CONNECTIONS)), Arc::new(Semaphore::new(4 * MAX_BODY)));
    while let Ok(slot) = slots.clone().acquire_owned().await {
        let Ok((wire, _)) = listener.accept().await else {
            // Out of files, most likely, until a connection ends.
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
            continue;
        };
        let _ = wire.set_nodelay(true);
        let (memory, _slot) = (memory.clone(), Arc::new(slot));
        let connection = Connection {
            broker: broker.clone(),
            courier: courier.clone(),
            memory,
            _slot,
            tunnel: None,
            tls: false,
            server_name: None,
            call: None,
        };
        broker.spawn(connection.serve(Box::new(wire)));
    }
}

impl Connection {
    /// Boxed, since a tunnel is served by this same function.
    fn serve(mut self, wire: Box<dyn Wire>) -> BoxFuture<'static, io::Result<()>> {
        async move {
            let mut wire = BufReader::new(wire);
            let wire: Box<dyn Wire> = if wire.fill_buf().await?.first() == Some(&TLS_HANDSHAKE) {
                let hello = LazyConfigAcceptor::new(Default::default(), wire).await?;
                (self.tls, self.server_name) = (true, hello.client_hello().server_name().map(str::to_owned));
                let tunnel = self.tunnel.as_deref().and_then(|tunnel| self.url(tunnel, "/").ok());
                let host = self.server_name.as_deref().or(tunnel.as_ref().and_then(Url::host_str));
                let config = self.broker.0.authority.server_config(host.ok_or(io::ErrorKind::InvalidInput)?);
                Box::new(hello.into_stream(config.map_err(io::Error::other)?).await?)
            } else {
                Box::new(wire)
            };
            let service =
                hyper::service::service_fn(move |request| self.clone().answer(request).map_ok(framed).boxed());
            let mut server = hyper::server::conn::http1::Builder::new();
            let serving = server.auto_date_header(false).serve_connection(TokioIo::new(wire), service);
            serving.with_upgrades().await.map_err(io::Error::other)
        }
        .boxed()
    }

    /// An error closes the connection with no reply.
    async fn answer(mut self, request: Request<Incoming>) -> io::Result<Response<Body>> {
        self.call = self.call.or_else(|| call_id(request.headers()));
        if request.method() == Method::CONNECT && self.tunnel.is_none() && !self.tls {
            // Every tunnel opens, and leads nowhere yet: clients show the reason for a refusal only from inside it.
            self.tunnel = Some(request.uri().to_string());
            self.broker.clone().spawn(async move {
                let wire = hyper::upgrade::on(request).await.map_err(io::Error::other)?;
                self.serve(Box::new(TokioIo::new(wire))).await
            });
            return Ok(Response::new(stream::empty().boxed()));
        }
        if let Some(id) = self.call.as_ref().filter(|_| request.uri().host() == Some(call::NOTES_HOST)) {
            return Ok(own_reply(
                StatusCode::OK,
                "application/json",
                serde_json::to_string(&self.broker.0.calls.end(id))?,
            ));
        }
        if request.uri().host() == Some(crate::http::notify::HOST) {
            let (body, _memory) = self.read(request.into_body()).await.map_err(|it| io::Error::other(it.message))?;
            let answer = serde_json::to_string(&self.courier.carry(&body).await)?;
            return Ok(own_reply(StatusCode::OK, "application/json", answer));
        }
        let is_safe = request.method().is_safe();
        self.forward(request).await.or_else(|miss| self.explain(&miss, is_safe))
    }

    async fn forward(&self, request: Request<Incoming>) -> Result<Response<Body>, Miss> {
        let (mut parts, body) = request.into_parts();
        let refuse = |finding: Finding| self.broker.report(finding.into());
        let (body, _memory) = self.read(body).await.map_err(refuse)?;
        let url = self.target(&parts.uri, &parts.headers).map_err(refuse)?;
        parts.uri = url.as_str().parse().map_err(|_| refuse(malformed("its URL is not valid")))?;
        let Some(id) = &self.call else {
            return self.broker.send(Request::from_parts(parts, body), Caller::Plain).await;
        };

        let (calls, scope) = (&self.broker.0.calls, &self.broker.0.scope);
        let caller = if calls.was_led_to(id, &url) { Caller::Plain } else { Caller::Trusted };
        if caller == Caller::Plain {
            // curl does this for Authorization and Cookie alone.
            let injector = Injector { permit: &scope.permit, vault: &scope.vault, caller };
            let kept = parts.headers.iter().filter(|(_, value)| !injector.holds_placeholder(value));
            parts.headers = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
        }
        let reply = self.broker.send(Request::from_parts(parts, body), caller).await?;
        let location =
            reply.headers().get(header::LOCATION).filter(|_| reply.status().is_redirection() && !id.is_empty());
        let next = location.and_then(|location| url.join(&String::from_utf8_lossy(location.as_bytes())).ok());
        if let Some(next) = next.and_then(|next| canonical::url(&next.origin().ascii_serialization()).ok()) {
            calls.redirected(id, &url, &next);
        }
        Ok(reply)
    }

    async fn read(&self, body: Incoming) -> Result<(Bytes, Vec<OwnedSemaphorePermit>), Finding> {
        if hyper::body::Body::size_hint(&body).lower() > MAX_BODY as u64 {
            return Err(too_large());
        }
        let (mut pieces, mut whole, mut held) = (body.into_data_stream(), Vec::new(), Vec::new());
        while let Some(piece) = pieces.try_next().await.map_err(|_| malformed("its body broke off"))? {
            whole.extend_from_slice(&piece);
            if whole.len() > MAX_BODY {
                return Err(too_large());
            }
            while held.len() < whole.len() >> 16 {
                held.push(self.memory.clone().try_acquire_many_owned(1 << 16).map_err(|_| too_large())?);
            }
        }
        Ok((whole.into(), held))
    }

    /// The URL, if the tunnel, TLS and the request line agree on it. `send` compares the Host header.
    fn target(&self, uri: &Uri, headers: &HeaderMap) -> Result<Url, Finding> {
        let path = uri.path_and_query().map(|path| path.as_str()).filter(|path| path.starts_with('/'));
        let path = path.ok_or_else(|| malformed("it has no path"))?;
        let host = self.tunnel.as_deref().or_else(|| headers.get(header::HOST)?.to_str().ok());
        let url = match uri.scheme() {
            Some(_) => canonical::url(&uri.to_string())?,
            None => self.url(host.ok_or_else(|| malformed("it names no host"))?, path)?,
        };
        let fits_tunnel = |tunnel| self.url(tunnel, "/").is_ok_and(|tunnel| tunnel.origin() == url.origin());
        let fits_tls = |name| self.url(name, "/").is_ok_and(|named| named.host() == url.host());
        let agreed = self.tunnel.as_deref().is_none_or(fits_tunnel) && self.server_name.as_deref().is_none_or(fits_tls);
        if agreed { Ok(url) } else { Err(host_mismatch()) }
    }

    fn url(&self, host: &str, path: &str) -> Result<Url, Finding> {
        let host: hyper::http::uri::Authority = host.parse().map_err(|_| malformed("its host is not valid"))?;
        canonical::url(&format!("{}://{host}{path}", if self.tls { "https" } else { "http" }))
    }

    /// Tells the client why its host did not answer.
    fn explain(&self, miss: &Miss, is_safe: bool) -> io::Result<Response<Body>> {
        let (status, kind, finding) = match miss {
            Miss::Refused(finding) => (StatusCode::FORBIDDEN, NoteKind::Refused, finding),
            Miss::Withheld(finding) => (StatusCode::ACCEPTED, NoteKind::Withheld, finding),
            Miss::Failed(finding) => (StatusCode::BAD_GATEWAY, NoteKind::Failed(curl_status(finding)), finding),
        };
        let text =
            if kind == NoteKind::Withheld { format!("nothing was sent: {finding}") } else { finding.to_string() };
        let call = self.call.as_ref().filter(|id| !id.is_empty());
        call.inspect(|id| self.broker.0.calls.note(id, Note { kind, text: text.clone() }));
        let text = format!("skillgate: {text}");
        let mut reply = match kind {
            // `message` and `errors` are what REST and GraphQL clients show.
            NoteKind::Withheld => {
                let body = serde_json::json!({ "sent": false, "message": text, "errors": [{ "message": text }] });
                own_reply(status, "application/json", format!("{body}\n"))
            }
            // As plain curl would see it. Not for an effect: curl repeats a request whose reused connection closes.
            NoteKind::Failed(_) if call.is_some() && is_safe => return Err(io::Error::other(text)),
            _ if call.is_some() => own_reply(status, "text/plain", String::new()),
            _ => own_reply(status, "text/plain; charset=utf-8", format!("{text}\n")),
        };
        // Python and wget show the status line and not the body.
        let phrase: Vec<_> = text.bytes().filter(|byte| (b' '..=b'~').contains(byte)).take(600).collect();
        hyper::ext::ReasonPhrase::try_from(phrase)
            .into_iter()
            .for_each(|phrase| drop(reply.extensions_mut().insert(phrase)));
        reply
            .headers_mut()
            .extend(finding.rule.parse().map(|rule| (header::HeaderName::from_static("skillgate-rule"), rule)));
        Ok(reply)
    }
}

fn call_id(headers: &HeaderMap) -> Option<String> {
    let pair = String::from_utf8(inject::basic(headers.get(header::PROXY_AUTHORIZATION)?)?).ok()?;
    Some(pair.strip_prefix(call::USER)?.strip_prefix(':')?.to_owned()).filter(|id| id.len() <= 64)
}

fn curl_status(fault: &Finding) -> u8 {
    match fault.rule.as_str() {
        "broker.no-address" => 6,
        "broker.no-reply" => 52,
        "broker.bad-certificate" => 60,
        _ => 7,
    }
}

fn own_reply(status: StatusCode, content_type: &'static str, body: String) -> Response<Body> {
    let headers =
        [(header::CONTENT_TYPE, HeaderValue::from_static(content_type)), (header::CONTENT_LENGTH, body.len().into())];
    let mut reply = Response::new(stream::iter([Ok(body.into())]).boxed());
    *reply.status_mut() = status;
    reply.headers_mut().extend(headers);
    reply
}

fn framed(reply: Response<Body>) -> Response<UnsyncBoxBody<Bytes, io::Error>> {
    let frame = |piece: io::Result<Bytes>| async {
        if piece.is_err() {
            // hyper drops what it has not written when a body fails. A pause makes it write.
            tokio::task::yield_now().await;
        }
        piece.map(Frame::data)
    };
    reply.map(|body| StreamBody::new(body.then(frame)).boxed_unsync())
}
