//! The bounds on YAML, and the text that we write into it.

use yaml_serde::Value;

use super::{Document, brackets, quoted};
use crate::fuzz::source;

fn lists_deep(value: &Value) -> usize {
    match value {
        Value::Sequence(items) => 1 + items.iter().map(lists_deep).max().unwrap_or(0),
        Value::Mapping(pairs) => pairs.iter().flat_map(|(key, value)| [key, value]).map(lists_deep).max().unwrap_or(0),
        Value::Tagged(tagged) => lists_deep(&tagged.value),
        _ => 0,
    }
}

/// The count of brackets is never below what the parser found, and any text reads back from its quoted form.
pub fn document(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    assert_eq!(yaml_serde::from_str::<[Value; 1]>(&format!("[{}]", quoted(text))).ok(), Some([text.into()]));
    for yaml in [text.to_owned(), format!("[{text}]")] {
        let Some(source) = source(&yaml, "file") else { return };
        let Ok(Document { value, .. }) = Document::read(&source, &source.text, "rule") else { continue };
        // Lists also nest without brackets, by an alias or by indentation.
        if !yaml.contains(['*', '-']) {
            assert!(brackets::most_open(&source.text) >= lists_deep(&value));
        }
    }
}
