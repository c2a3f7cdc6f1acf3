//! A model's reply, in both protocols.

use serde::de::IgnoredAny;

use super::Body;
use crate::fuzz::pieces;
use crate::model::reply::Reader;
use crate::model::{anthropic, openai};

/// What the run would act on.
fn read<'a>(reader: &mut dyn Reader, chunks: impl IntoIterator<Item = &'a [u8]>) -> Option<String> {
    let (mut body, mut has_ended) = (Body::default(), false);
    for chunk in chunks {
        has_ended = has_ended || body.push(chunk, reader).ok()?;
    }
    if !has_ended {
        body.finish(reader).ok()?;
    }
    let reply = reader.finish().ok()?;
    serde_json::from_str::<IgnoredAny>(&reply.said.message).expect("what is handed back is JSON");
    for (index, call) in reply.calls.iter().enumerate() {
        assert!(!call.id.is_empty() && reply.calls[..index].iter().all(|earlier| earlier.id != call.id));
    }
    let calls: Vec<_> = reply.calls.iter().map(|call| (&call.name, &call.input)).collect();
    Some(format!("{:?}", (&reply.text, calls, reply.stop, reader.usage())))
}

/// How the network cuts a reply changes nothing.
pub fn stream(input: &[u8]) {
    let readers: [fn() -> Box<dyn Reader>; 2] =
        [|| Box::new(anthropic::Message::default()), || Box::new(openai::Completion::default())];
    for reader in readers {
        assert_eq!(read(&mut *reader(), [input]), read(&mut *reader(), pieces(input, 9)));
    }
}
