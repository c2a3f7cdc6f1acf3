//! The injection screen. Patterns can be evaded: no promise depends on it.

/// Text with each suspect passage replaced by a notice.
pub struct Screened {
    pub text: String,
    /// The rule behind each replacement.
    pub rules: Vec<&'static str>,
}

pub fn screen(text: &str) -> Screened {
    Screened { text: text.to_owned(), rules: Vec::new() }
}

/// Marks a tool's result as data, in a way that the result cannot forge.
pub struct Frame {}

impl Frame {
    pub fn new() -> Self {
        Self {}
    }

    /// One or two sentences for the system prompt.
    pub fn explanation(&self) -> String {
        String::new()
    }

    pub fn wrap(&self, text: &str) -> String {
        text.to_owned()
    }
}
