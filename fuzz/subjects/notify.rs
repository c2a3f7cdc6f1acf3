//! A notification, from Markdown to each channel's requests.

use serde_json::Value;

use super::{render, spans};
use crate::fuzz::lines;
use crate::http::notify::Message;

fn length(text: &Value) -> u64 {
    text.as_str().expect("text").encode_utf16().count() as u64
}

/// A title and a text. Each part fits its channel, no word is lost, and the text never becomes markup.
pub fn message(input: &[u8]) {
    let Some([title, text]) = lines(input) else { return };
    // Repeated, a short input is long enough to be split.
    let text = text.repeat(if title.ends_with('+') { 5000 / text.len().max(40) } else { 1 });
    let spans = spans::of_message(&Message { title: title.to_owned(), text, ..Message::default() });
    let letters = |text: &str| text.chars().filter(|c| c.is_alphanumeric()).collect::<String>();

    let mut sent = String::new();
    for part in render::telegram(&spans, "chat") {
        let (size, entities) = (length(&part["text"]), part["entities"].as_array().expect("a list"));
        assert!((1..=4096).contains(&size) && entities.len() <= 100);
        let end = |entity: &Value| Some(entity["offset"].as_u64()? + entity["length"].as_u64().filter(|it| *it > 0)?);
        assert!(entities.iter().all(|entity| end(entity).is_some_and(|end| end <= size)));
        sent += part["text"].as_str().expect("text");
    }
    assert_eq!(letters(&sent), letters(&render::plain(&spans)));
    assert!(render::discord(&spans).iter().all(|part| (1..=2000).contains(&length(&part["content"]))));
    assert!(render::slack(&spans).iter().all(|part| !part["text"].as_str().expect("text").contains('<')));

    let (_, html) = render::email(&spans);
    for tag in html.split('<').skip(1).map(|rest| rest.split_once('>').expect("a closed tag").0) {
        let is_link = tag.starts_with("a href=\"http") && tag.matches('"').count() == 2;
        let name = tag.trim_start_matches('/');
        assert!(is_link || tag.starts_with("div ") || ["a", "b", "br", "code", "div", "i", "pre", "s"].contains(&name));
    }
}
