//! Server-sent events, from bytes that may be cut anywhere. Pure. Its caller bounds what it holds.

use std::time::Duration;

#[derive(Debug, Default, PartialEq)]
pub struct Event {
    pub data: String,
    pub id: Option<String>,
    /// How long to wait before connecting again.
    pub retry: Option<Duration>,
    /// No part of the standard: older builds of llama.cpp report a fault in a field of this name.
    pub error: Option<String>,
}

#[derive(Default)]
pub struct Parser {
    line: Vec<u8>,
    event: Event,
    follows_return: bool,
}

impl Parser {
    /// The events that `bytes` complete.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<Event> {
        let mut events = Vec::new();
        for piece in bytes.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
            if std::mem::replace(&mut self.follows_return, piece.ends_with(b"\r")) && piece == b"\n" {
                continue;
            }
            self.line.extend_from_slice(piece);
            if matches!(piece, [.., b'\n' | b'\r']) {
                events.extend(self.end_line());
            }
        }
        events
    }

    /// The last event, where it lacks its line break or the blank line after that.
    pub fn finish(&mut self) -> Option<Event> {
        self.end_line().or_else(|| self.end_line())
    }

    /// The size of the event under way.
    pub fn held(&self) -> usize {
        self.line.len() + self.event.data.len()
    }

    fn end_line(&mut self) -> Option<Event> {
        let line = std::mem::take(&mut self.line);
        let line = String::from_utf8_lossy(&line);
        let (line, event) = (line.trim_start_matches('\u{feff}').trim(), &mut self.event);
        match line.split_once(':').map(|(field, value)| (field, value.trim_start())) {
            Some(("data", data)) => event.data.extend([if event.data.is_empty() { "" } else { "\n" }, data]),
            Some(("id", id)) => event.id = Some(id.to_owned()),
            Some(("retry", millis)) => event.retry = millis.parse().ok().map(Duration::from_millis),
            Some(("error", error)) => event.error = Some(error.to_owned()),
            _ => {}
        }
        (line.is_empty() && *event != Event::default()).then(|| std::mem::take(event))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_are_the_same_whatever_the_line_ends_and_wherever_the_bytes_are_cut() {
        let text = "\u{feff}id: 7\nretry: 20\ndata:\n\n: hello\n\nevent: message\ndata: é\ndata:b: c\n\ndata: last";
        let data = |data: &str| Event { data: data.to_owned(), ..Event::default() };
        let first = Event { id: Some("7".to_owned()), retry: Some(Duration::from_millis(20)), ..Event::default() };
        let wanted = [first, data("é\nb: c"), data("last")];
        for text in ["\n", "\r\n", "\r"].map(|end| text.replace('\n', end)) {
            for size in 1..=text.len() {
                let mut parser = Parser::default();
                let mut events: Vec<_> = text.as_bytes().chunks(size).flat_map(|bytes| parser.push(bytes)).collect();
                events.extend(parser.finish());
                assert_eq!(events, wanted, "{text:?} by {size}");
            }
        }
    }
}
