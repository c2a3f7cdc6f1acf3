//! The few messages of OTLP's `ExportTraceServiceRequest` that a trace needs, with their field numbers.

use prost::Message;

const ERROR: i32 = 2;
const INTERNAL: i32 = 1;

#[derive(Message)]
struct Export {
    #[prost(message, repeated, tag = "1")]
    resource_spans: Vec<ResourceSpans>,
}

#[derive(Message)]
struct ResourceSpans {
    #[prost(message, optional, tag = "1")]
    resource: Option<Resource>,
    #[prost(message, repeated, tag = "2")]
    scope_spans: Vec<ScopeSpans>,
}

#[derive(Message)]
struct Resource {
    #[prost(message, repeated, tag = "1")]
    attributes: Vec<Attribute>,
}

#[derive(Message)]
struct ScopeSpans {
    #[prost(message, optional, tag = "1")]
    scope: Option<Library>,
    /// Each is an encoded `Span`, which on the wire is the same.
    #[prost(bytes = "vec", repeated, tag = "2")]
    spans: Vec<Vec<u8>>,
}

#[derive(Message)]
struct Library {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    version: String,
}

#[derive(Clone, Message)]
pub struct Span {
    #[prost(bytes = "vec", tag = "1")]
    pub trace_id: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    pub span_id: Vec<u8>,
    #[prost(bytes = "vec", tag = "4")]
    pub parent_span_id: Vec<u8>,
    #[prost(string, tag = "5")]
    pub name: String,
    #[prost(int32, tag = "6")]
    kind: i32,
    #[prost(fixed64, tag = "7")]
    pub start_time_unix_nano: u64,
    #[prost(fixed64, tag = "8")]
    pub end_time_unix_nano: u64,
    #[prost(message, repeated, tag = "9")]
    attributes: Vec<Attribute>,
    #[prost(message, optional, tag = "15")]
    status: Option<Status>,
}

#[derive(Clone, Message)]
struct Status {
    #[prost(int32, tag = "3")]
    code: i32,
}

#[derive(Clone, Message)]
struct Attribute {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(message, optional, tag = "2")]
    value: Option<AnyValue>,
}

/// One of the two is set.
#[derive(Clone, Message)]
struct AnyValue {
    #[prost(string, optional, tag = "1")]
    string_value: Option<String>,
    #[prost(message, optional, tag = "5")]
    array_value: Option<ArrayValue>,
}

#[derive(Clone, Message)]
struct ArrayValue {
    #[prost(message, repeated, tag = "1")]
    values: Vec<AnyValue>,
}

fn text(value: impl Into<String>) -> AnyValue {
    AnyValue { string_value: Some(value.into()), array_value: None }
}

fn attribute(key: &str, value: AnyValue) -> Attribute {
    Attribute { key: key.to_owned(), value: Some(value) }
}

impl Span {
    pub fn of_trace(trace_id: Vec<u8>) -> Self {
        Self { trace_id, kind: INTERNAL, ..Self::default() }
    }

    pub fn set(&mut self, key: &str, value: impl Into<String>) -> &mut Self {
        self.attributes.push(attribute(key, text(value)));
        self
    }

    pub fn set_list(&mut self, key: &str, values: impl IntoIterator<Item = String>) {
        let array_value = Some(ArrayValue { values: values.into_iter().map(text).collect() });
        self.attributes.push(attribute(key, AnyValue { string_value: None, array_value }));
    }

    pub fn fail(&mut self) {
        self.status = Some(Status { code: ERROR });
    }
}

/// The body of a request, from encoded spans.
pub fn export(spans: Vec<Vec<u8>>) -> Vec<u8> {
    let (name, version) = (env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"));
    let attributes = vec![attribute("service.name", text(name)), attribute("service.version", text(version))];
    let scope_spans = vec![ScopeSpans { scope: Some(Library { name: name.into(), version: version.into() }), spans }];
    Export { resource_spans: vec![ResourceSpans { resource: Some(Resource { attributes }), scope_spans }] }
        .encode_to_vec()
}
