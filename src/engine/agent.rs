//! The built-in loop: ask the model, run its tool calls, repeat.

use super::{Task, prompt};
use crate::error::{Error, Result};
use crate::event::{Content, Detail, Event};
use crate::finding::{Finding, Severity};
use crate::model::{Call, Model, Session, Stop, Tool, ToolResult};
use crate::scope::Scope;
use crate::tools::Toolbox;

/// How many replies in a row may neither finish nor make a call that can be run.
const MAX_SETBACKS: u32 = 3;
const GO_ON: &str = "Your reply reached the length limit. Go on from the very next character, with no preamble.";
const SAY_SOMETHING: &str = "Your reply had no tool call and no result. Go on with the skill, or give its output now.";
const CUT_CALL: &str = "your reply reached the length limit before the call was whole; do it in smaller steps";

/// It may be dropped at any await, so `output` holds the best text so far.
pub async fn run(task: &Task<'_>, model: &Model, tools: &Toolbox<'_>, output: &mut Vec<u8>) -> Result<()> {
    let (scope, redactor) = (task.scope, &task.scope.redactor);
    let offered = tools.specs().into_iter().map(|spec| Tool {
        description: redactor.text(&spec.description),
        name: spec.name,
        input_schema: spec.input_schema,
    });
    let mut session = Session::new(model, scope);
    let (system, user) = (prompt::system(task, &tools.framing()), prompt::skill(task));
    scope.events.tell(Detail::Words, || Content::Prompt { system: system.to_string(), user: user.to_string() });
    let mut conversation = session.begin(&system, &offered.collect::<Vec<_>>());
    conversation.say(user);

    let mut setbacks = 0;
    // The text of the message under way, which a cut or a pause spreads over several replies.
    let mut message = String::new();
    loop {
        let mut reply = session.ask(&mut conversation).await?;
        let (stop, mut calls) = (reply.stop, std::mem::take(&mut reply.calls));
        message.push_str(&reply.text);
        let has_text = keep(&message, output);
        match stop {
            Stop::Refused | Stop::Unknown | Stop::ContextFull => return Err(stopped(stop, &reply.reason)),
            Stop::Finished if calls.is_empty() && has_text => return Ok(()),
            // What is left of the last call may well parse, and mean something else.
            Stop::Cut => calls.last_mut().into_iter().for_each(|call| call.input = Err(CUT_CALL.to_owned())),
            Stop::Finished | Stop::ToolUse | Stop::Paused => {}
        }
        conversation.hear(reply);

        let progressed = stop == Stop::Paused || calls.iter().any(|call| call.input.is_ok());
        setbacks = if progressed { 0 } else { setbacks + 1 };
        if setbacks > MAX_SETBACKS {
            return Err(stuck(stop, &calls));
        }
        // No call is run whose result the model could never be shown.
        session.may_ask(&conversation)?;
        if !calls.is_empty() {
            message.clear();
            let mut results = Vec::new();
            // In order: a later call may rest on an earlier one.
            for call in calls {
                results.push(perform(scope, tools, call).await);
            }
            conversation.answer(results);
        } else if stop == Stop::Cut {
            conversation.say(redactor.text(GO_ON));
        } else if stop != Stop::Paused {
            message.clear();
            conversation.say(redactor.text(SAY_SOMETHING));
        }
    }
}

/// Makes `message` the run's output unless it is blank, and tells whether it did.
pub(super) fn keep(message: &str, output: &mut Vec<u8>) -> bool {
    let has_text = !message.trim().is_empty();
    if has_text {
        *output = format!("{}\n", message.trim_end()).into_bytes();
    }
    has_text
}

async fn perform(scope: &Scope, tools: &Toolbox<'_>, Call { id, name, input }: Call) -> ToolResult {
    match input {
        Ok(input) => {
            let reply = tools.call(&id, &name, &input).await;
            ToolResult { id, text: reply.text, is_error: reply.is_error }
        }
        Err(problem) => {
            let message = format!("this call was not run: {problem}");
            let text = scope.redactor.text(&message);
            scope.events.emit(Event::Notice(Finding::new(Severity::Low, "model.bad-call", message)));
            ToolResult { id, text, is_error: true }
        }
    }
}

/// Why a reply that the model cannot go on from ends the run.
pub(super) fn stopped(stop: Stop, reason: &str) -> Error {
    if stop == Stop::Refused {
        return Error::failed("model.refused", format!("the model declined to go on ({reason})"))
            .fix("reword the skill, or use another model");
    }
    Error::failed("model.stopped", format!("the model stopped unfinished ({reason})"))
        .fix("look that reason up in the provider's documentation")
}

fn stuck(stop: Stop, calls: &[Call]) -> Error {
    let (rule, problem, fix) = match (stop, calls) {
        (Stop::Cut, _) => ("model.cut-off", "reached the length limit", "have the skill ask for less at a time"),
        (_, []) => ("model.empty", "held no result and no call", "check that the model can call tools"),
        _ => ("model.bad-call", "held only malformed calls", "use a model that is better at calling tools"),
    };
    Error::failed(rule, format!("{} replies in a row came to nothing; the last {problem}", MAX_SETBACKS + 1)).fix(fix)
}
