//! A value of an MCP file, which may refer to variables.

use crate::secret::VariableName;

/// It may hold a pasted secret, so it has no `Debug`, `Display` or `Serialize`.
#[derive(Clone, PartialEq, Eq)]
pub struct Template(String);

pub enum Piece<'a> {
    Text(&'a str),
    /// `${NAME}`, `${NAME:-default}`, or an editor's `${env:NAME}`.
    Variable {
        name: &'a str,
        default: Option<&'a str>,
    },
    /// What only an editor can fill in, such as `input:token` or `workspaceFolder`.
    Editor(&'a str),
}

const EDITOR_NAMES: &[&str] = &["workspaceFolder", "workspaceFolderBasename", "userHome", "pathSeparator"];

impl Template {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// The text in the file. Never print it.
    pub fn as_written(&self) -> &str {
        &self.0
    }

    pub fn pieces(&self) -> Vec<Piece<'_>> {
        let (mut pieces, mut rest) = (Vec::new(), self.0.as_str());
        while let Some(open) = rest.find("${")
            && let Some(length) = rest[open..].find('}')
        {
            let end = open + length + 1;
            match reference(&rest[open + 2..end - 1]) {
                Some(piece) => pieces.extend([Piece::Text(&rest[..open]), piece]),
                None => pieces.push(Piece::Text(&rest[..end])),
            }
            rest = &rest[end..];
        }
        pieces.push(Piece::Text(rest));
        pieces.retain(|piece| !matches!(piece, Piece::Text("")));
        pieces
    }

    /// The names of the variables that it refers to.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.pieces().into_iter().filter_map(|piece| match piece {
            Piece::Variable { name, .. } => Some(name),
            _ => None,
        })
    }

    /// The text with its references filled in, or the name of the first that has no value and no default.
    pub fn expand(&self, value_of: impl Fn(&str) -> Option<String>) -> Result<String, &str> {
        let fill = |piece| match piece {
            Piece::Text(text) => Ok(text.to_owned()),
            Piece::Variable { name, default } => value_of(name).or(default.map(str::to_owned)).ok_or(name),
            Piece::Editor(name) => value_of(name).ok_or(name),
        };
        self.pieces().into_iter().map(fill).collect()
    }
}

fn reference(inside: &str) -> Option<Piece<'_>> {
    if inside.starts_with("input:") || EDITOR_NAMES.contains(&inside) {
        return Some(Piece::Editor(inside));
    }
    let (name, default) = inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
    let name = name.strip_prefix("env:").unwrap_or(name);
    name.parse::<VariableName>().ok().map(|_| Piece::Variable { name, default })
}
