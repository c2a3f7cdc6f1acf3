//! git's receive-pack protocol.

use std::collections::HashMap;

use bytes::Bytes;

use super::wire::{self, Push};
use crate::broker::gate::Outcome;

/// The request that we send on holds one update, the one that was checked, and our reports say what they mean.
pub fn push(input: &[u8]) {
    if let Some(listed) = wire::advertise(input, wire::NONE, &HashMap::new()) {
        assert!(listed.len() >= input.len() && wire::advertise(&listed, wire::NONE, &HashMap::new()).is_some());
    }
    assert_eq!(wire::outcome(502, input), Outcome::Answered(502));
    let Some(push) = Push::parse(&Bytes::copy_from_slice(input)) else { return };
    for update in &push.updates {
        let sent = Push::parse(&push.request(update, &push.pack).into()).expect("our own request is plain");
        let [only] = &sent.updates[..] else { panic!("more than one update is sent") };
        assert_eq!(
            (&only.old, &only.new, &only.name, &sent.pack),
            (&update.old, &update.new, &update.name, &push.pack)
        );
    }
    let reason = String::from_utf8_lossy(input);
    assert_eq!(wire::outcome(200, &push.report(true, &reason)), Outcome::Answered(200));
    assert_eq!(wire::outcome(200, &push.report(false, &reason)), Outcome::Declined(200));
}
