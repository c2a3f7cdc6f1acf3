//! What `secretcurl` and the broker agree on. No promise rests on it: any process in the sandbox can speak it.

use serde::{Deserialize, Serialize};

/// The proxy user whose placeholders are filled. The password, if any, is the id of one call.
pub const USER: &str = "secretcurl";
/// `https://secret.invalid/{NAME}` stands for a secret that is a whole URL.
pub const WHOLE_URL_HOST: &str = "secret.invalid";
/// A GET of this host gives the call's `Note`s as a JSON list, and ends the call.
pub const NOTES_HOST: &str = "notes.invalid";
/// The status of a call with a refused request. curl's own end below it.
pub const REFUSED: u8 = 126;

/// What curl cannot tell of one request.
#[derive(Debug, Serialize, Deserialize)]
pub struct Note {
    pub kind: NoteKind,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum NoteKind {
    Refused,
    /// A listed effect that was rightly not sent.
    Withheld,
    /// No reply came. Holds the status that curl gives when it meets the same fault.
    Failed(u8),
}
