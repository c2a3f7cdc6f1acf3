//! GraphQL, by each operation's type and root fields. Names and aliases are the sender's to choose, and count for nothing.

use std::collections::{HashMap, HashSet};

use apollo_parser::Parser;
use apollo_parser::cst::{Definition, Selection, SelectionSet};
use serde::Deserialize;
use serde::de::IgnoredAny;
use url::Url;

use super::operation::{MAX_OPERATIONS, Nature, Operation, is_version, objects};

const MAX_BYTES: usize = 1 << 20;
const MAX_TOKENS: usize = 50_000;
const MAX_DEPTH: usize = 100;
/// Parameters that choose a document which the server holds, and we cannot see.
const PERSISTED: [&str; 6] = ["extensions", "id", "documentId", "doc_id", "queryId", "query_hash"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Body {
    query: String,
    #[serde(default, rename = "variables")]
    _variables: IgnoredAny,
    #[serde(default, rename = "operationName")]
    _operation_name: IgnoredAny,
    #[serde(rename = "extensions")]
    _extensions: Option<Extensions>,
}

/// A persisted query stands here, and a server may run it in place of the text.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Extensions {
    #[serde(default, rename = "clientLibrary")]
    _client_library: IgnoredAny,
}

/// `/graphql`, with nothing around it that could be the name of a resource.
pub fn is_endpoint(path: &str) -> bool {
    let is_name = |segment: &str| matches!(segment, "graphql" | "gql" | "graphql.json");
    let mut segments = path.split('/');
    segments.clone().any(is_name)
        && segments.all(|segment| is_name(segment) || is_version(segment) || matches!(segment, "" | "api" | "admin"))
}

/// What a GET asks for: nothing where it is no GraphQL, and absent where it may be and cannot be read.
pub fn in_url(url: &Url, declared: bool) -> Option<Vec<Operation>> {
    let path = percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy().to_lowercase();
    let speaks = declared || is_endpoint(&path) || path.trim_end_matches('/').ends_with("/graphql");
    let mut operations = Vec::new();
    for (key, value) in url.query_pairs() {
        let is_query = key.eq_ignore_ascii_case("query");
        if speaks && PERSISTED.iter().any(|name| key.eq_ignore_ascii_case(name)) {
            return None;
        } else if is_query && speaks {
            operations.extend(in_document(&value)?);
        } else if is_query && value.contains("mutation") {
            operations.extend(in_document(&value).unwrap_or_default());
        }
    }
    Some(operations)
}

pub fn in_json(body: &[u8]) -> Option<Vec<Operation>> {
    let bodies = objects::<Body>(body)?;
    if bodies.iter().map(|body| body.query.len()).sum::<usize>() > MAX_BYTES {
        return None;
    }
    let operations = bodies.iter().map(|body| in_document(&body.query)).collect::<Option<Vec<_>>>()?.concat();
    (operations.len() <= MAX_OPERATIONS).then_some(operations)
}

/// The root fields of every operation, whichever one `operationName` picks.
pub fn in_document(text: &str) -> Option<Vec<Operation>> {
    // Parsers differ on whether these end a comment.
    let is_odd = |c: char| (c.is_control() && c != '\n' && c != '\t') || matches!(c, '\u{2028}' | '\u{2029}');
    if text.len() > MAX_BYTES || text.replace("\r\n", "\n").contains(is_odd) {
        return None;
    }
    let tree = Parser::new(text).token_limit(MAX_TOKENS).recursion_limit(MAX_DEPTH).parse();
    if tree.errors().next().is_some() {
        return None;
    }
    let (mut fragments, mut definitions) = (HashMap::new(), Vec::new());
    for definition in tree.document().definitions() {
        match definition {
            Definition::OperationDefinition(operation) => definitions.push(operation),
            Definition::FragmentDefinition(fragment) => {
                let name = fragment.fragment_name()?.name()?.text().to_string();
                fragments.insert(name, fragment.selection_set()?).is_none().then_some(())?;
            }
            _ => return None,
        }
    }
    let mut operations = Vec::new();
    for definition in definitions {
        let reads = definition.operation_type().is_none_or(|kind| kind.query_token().is_some());
        for name in root_fields(definition.selection_set()?, &fragments)? {
            let nature = if reads || name == "__typename" { Nature::Reads } else { Nature::Changes };
            operations.push(Operation { name: Some(name), nature });
        }
        (operations.len() <= MAX_OPERATIONS).then_some(())?;
    }
    (!operations.is_empty()).then_some(operations)
}

/// In the order in which they run. A fragment that is spread twice runs once.
fn root_fields(root: SelectionSet, fragments: &HashMap<String, SelectionSet>) -> Option<Vec<String>> {
    let (mut fields, mut spread, mut open) = (Vec::new(), HashSet::new(), vec![root.selections()]);
    while let Some(selections) = open.last_mut() {
        match selections.next() {
            None => drop(open.pop()),
            Some(Selection::Field(field)) => fields.push(field.name()?.text().to_string()),
            Some(Selection::InlineFragment(inline)) => open.push(inline.selection_set()?.selections()),
            Some(Selection::FragmentSpread(reference)) => {
                let name = reference.fragment_name()?.name()?.text().to_string();
                let fragment = fragments.get(&name)?;
                open.extend(spread.insert(name).then(|| fragment.selections()));
            }
        }
    }
    (!fields.is_empty()).then_some(fields)
}
