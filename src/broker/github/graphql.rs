//! The named effects among GraphQL's mutations. Pure.

use std::collections::BTreeSet;

use apollo_parser::Parser;
use apollo_parser::cst::{self, CstNode, Definition, Selection};
use hyper::Method;
use serde_json::{Map, Value};

use super::deed::{Ask, Deed, Shape, Subject};
use crate::broker::classify::{Outgoing, is_readable_graphql};
use crate::config::GitHubAction::{self, Close, Comment, Label, Merge, OpenIssue, OpenPr, Review};
use crate::finding::Finding;

/// Each costs a lookup.
const MAX_MUTATIONS: usize = 20;
const MERGES: [&str; 3] = ["mergePullRequest", "enablePullRequestAutoMerge", "enqueuePullRequest"];
const PULL: &str = "pullRequestId";
const REVIEW: &str = "pullRequestReviewId";

#[derive(Default)]
pub struct Document {
    /// Every field and type that it names, at any depth.
    pub names: BTreeSet<String>,
    /// Its strings, without their escapes.
    pub strings: Vec<String>,
    pub ask: Ask,
}

/// What cannot be read could be anything, so no entry of `effects` lets it through.
pub fn read(request: &Outgoing<'_>) -> Result<Document, Finding> {
    let body = serde_json::from_slice::<Value>(request.body).unwrap_or_default();
    let is_plain = request.method == Method::POST && request.url.query().is_none() && is_readable_graphql(request.body);
    let text = body["query"].as_str().filter(|_| is_plain).ok_or_else(|| {
        Finding::high("effect.unreadable", "this request to GitHub's GraphQL does not show what it does")
            .fix("POST one JSON object with a valid `query`, and put no parameters in the URL")
    })?;
    let root = Parser::new(text).parse().document();
    let mut document = Document::default();
    for node in root.syntax().descendants() {
        let name = (cst::Field::cast(node.clone()).and_then(|field| field.name()))
            .or_else(|| cst::NamedType::cast(node.clone())?.name());
        document.names.extend(name.map(|name| name.text().to_string()));
        document.strings.extend(cst::StringValue::cast(node).map(String::from));
    }
    let operations = root.definitions().filter_map(|definition| match definition {
        Definition::OperationDefinition(operation) => Some(operation),
        _ => None,
    });
    let ask = &mut document.ask;
    if let [operation] = &operations.collect::<Vec<_>>()[..]
        && operation.operation_type().is_some_and(|kind| kind.mutation_token().is_some())
    {
        for (index, selection) in operation.selection_set().iter().flat_map(|set| set.selections()).enumerate() {
            if index >= MAX_MUTATIONS {
                ask.exceed(format!("has over {MAX_MUTATIONS} mutations"));
                break;
            } else if add(ask, &selection, &body["variables"]).is_none() {
                ask.exceed("has a mutation with no name in `effects`, or with an `input` that is not plain".to_owned());
            }
        }
    }
    if !ask.merges() && MERGES.iter().any(|name| document.names.contains(*name)) {
        ask.deeds.push(Deed { action: Merge, subject: Subject::Nodes(Vec::new()) });
        ask.exceed("merges later, or not as its one plain mutation".to_owned());
    }
    Ok(document)
}

fn add(ask: &mut Ask, selection: &Selection, variables: &Value) -> Option<()> {
    let Selection::Field(field) = selection else { return None };
    let (ids, shape) = mutation(&field.name()?.text())?;
    let [argument] = &field.arguments()?.arguments().collect::<Vec<_>>()[..] else { return None };
    let Value::Object(mut input) = value(argument.value()?, variables)? else { return None };
    (argument.name()?.text() == "input").then_some(())?;
    input.remove("clientMutationId");
    let ids = ids.iter().filter_map(|name| input.remove(*name)).filter(|id| !id.is_null());
    let ids = ids.map(|id| id.as_str().map(str::to_owned)).collect::<Option<_>>()?;
    ask.add(&shape, &Subject::Nodes(ids), &input);
    Some(())
}

/// The fields that hold its target, and its shape.
fn mutation(name: &str) -> Option<(&'static [&'static str], Shape)> {
    let (ids, action, plain): (&[&str], Option<GitHubAction>, &[&str]) = match name {
        "addComment" => (&["subjectId"], Some(Comment), &["body"]),
        "addLabelsToLabelable" | "removeLabelsFromLabelable" | "clearLabelsFromLabelable" => {
            (&["labelableId"], Some(Label), &["labelIds", "labels"])
        }
        "createIssue" => (&["repositoryId"], Some(OpenIssue), &["title", "body"]),
        "closeIssue" => (&["issueId"], Some(Close), &["stateReason", "duplicateIssueId"]),
        "closePullRequest" => (&[PULL], Some(Close), &[]),
        "updateIssue" => (&["id"], None, &[]),
        "updatePullRequest" => (&[PULL], None, &[]),
        "createPullRequest" => (
            &["repositoryId"],
            Some(OpenPr),
            &["title", "body", "baseRefName", "headRefName", "headRepositoryId", "draft", "maintainerCanModify"],
        ),
        "addPullRequestReview" => (&[PULL], Some(Review), &["body", "commitOID", "comments", "threads"]),
        "submitPullRequestReview" => (&[PULL, REVIEW], Some(Review), &["body"]),
        "addPullRequestReviewThread" => {
            (&[PULL, REVIEW], Some(Review), &["body", "path", "line", "side", "startLine", "startSide", "subjectType"])
        }
        "addPullRequestReviewThreadReply" => (&["pullRequestReviewThreadId", REVIEW], Some(Review), &["body"]),
        "addPullRequestReviewComment" => {
            (&[PULL, REVIEW, "inReplyTo"], Some(Review), &["body", "commitOID", "path", "position"])
        }
        "mergePullRequest" => {
            (&[PULL], Some(Merge), &["authorEmail", "commitBody", "commitHeadline", "expectedHeadOid", "mergeMethod"])
        }
        _ => return None,
    };
    Some((ids, Shape { action, plain }))
}

/// Absent for a repeated key, and for a variable that is not given, since it may have a default.
fn value(written: cst::Value, variables: &Value) -> Option<Value> {
    Some(match written {
        cst::Value::Variable(variable) => variables.as_object()?.get(&*variable.name()?.text())?.clone(),
        cst::Value::StringValue(text) => String::from(text).into(),
        cst::Value::EnumValue(word) => word.name()?.text().to_string().into(),
        cst::Value::ListValue(list) => list.values().map(|item| value(item, variables)).collect::<Option<_>>()?,
        cst::Value::ObjectValue(object) => {
            let mut fields = Map::new();
            for field in object.object_fields() {
                let earlier = fields.insert(field.name()?.text().to_string(), value(field.value()?, variables)?);
                earlier.is_none().then_some(())?;
            }
            fields.into()
        }
        scalar => serde_json::from_str(scalar.syntax().first_token()?.text()).ok()?,
    })
}
