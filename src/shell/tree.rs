//! Parses an outline with tree-sitter, and tells from the tree what each unit is.

use tree_sitter::{Node, Parser};

use super::syntax::{Fault, Outline};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Where it is `piped`, it reads what the unit before it prints.
    Command {
        piped: bool,
    },
    LoopHead,
    /// Words that are expanded and not run.
    Operands,
}

pub struct Grammar(Parser);

impl Grammar {
    pub fn new() -> Self {
        let mut parser = Parser::new();
        parser.set_language(&tree_sitter_bash::LANGUAGE.into()).expect("the grammar suits this tree-sitter");
        Self(parser)
    }

    /// One role for each unit. A tree with any error in it gives none.
    pub fn roles(&mut self, outline: &Outline) -> Result<Vec<Role>, Fault> {
        let tree = self.0.parse(&outline.skeleton, None).expect("the parser has a language");
        if tree.root_node().has_error() {
            return Err(fault(outline, first_error(tree.root_node())));
        }
        // No recursion: a long list is a deep tree.
        let (mut cursor, mut parents, mut roles, mut piped) = (tree.walk(), Vec::new(), Vec::new(), false);
        loop {
            let node = cursor.node();
            let (kind, parent) = (node.kind(), parents.last().copied());
            if kind == "subshell" && parent == Some("command") {
                return Err(fault(outline, node));
            }
            if cursor.goto_first_child() {
                parents.push(kind);
                continue;
            }
            if outline.units.get(roles.len()).is_some_and(|unit| node.byte_range().contains(&unit.at)) {
                roles.push(match parent {
                    Some("command_name") => Role::Command { piped: std::mem::take(&mut piped) },
                    Some("for_statement") => Role::LoopHead,
                    _ => Role::Operands,
                });
            } else if kind == "word" {
                // The grammar reads a stray keyword as a program's name.
                return Err(fault(outline, node));
            }
            piped |= parent == Some("pipeline");
            while !cursor.goto_next_sibling() {
                if !cursor.goto_parent() {
                    return if roles.len() == outline.units.len() { Ok(roles) } else { Err(fault(outline, node)) };
                }
                parents.pop();
            }
        }
    }
}

fn first_error(mut node: Node) -> Node {
    while !node.is_error()
        && let Some(child) = node.children(&mut node.walk()).find(Node::has_error)
    {
        node = child;
    }
    node
}

fn fault(outline: &Outline, node: Node) -> Fault {
    let index = outline.tokens.partition_point(|(at, _)| *at <= node.start_byte()).saturating_sub(1);
    let (at, span) = outline.tokens.get(index).cloned().unwrap_or_default();
    let cause = match outline.skeleton[at..].split(' ').next() {
        _ if node.is_missing() && !node.is_named() => format!("`{}` is missing", node.kind()),
        Some("w") | None => "this statement is incomplete".to_owned(),
        Some(token) => format!("`{token}` is out of place, or what it begins is incomplete"),
    };
    Fault::Syntax(cause, span)
}
